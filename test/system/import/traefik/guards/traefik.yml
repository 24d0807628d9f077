global:
  checkNewVersion: false
  sendAnonymousUsage: false
providers:
  file:
    filename: /etc/site/dynamic.yml
entryPoints:
  web:
    address: 127.0.0.1:8080
  behind:
    address: 127.0.0.1:8081
    forwardedHeaders:
      trustedIPs: [127.0.0.2/32]
