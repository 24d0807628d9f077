global:
  checkNewVersion: false
  sendAnonymousUsage: false
providers:
  file:
    filename: /etc/site/dynamic.yml
entryPoints:
  http:
    address: 127.0.0.1:8080
  https:
    address: 127.0.0.1:8443
    http:
      tls: {}
