global:
  checkNewVersion: false
  sendAnonymousUsage: false
providers:
  file:
    filename: /etc/site/dynamic.yml
entryPoints:
  websecure:
    address: 127.0.0.1:8443
  inner:
    address: 127.0.0.1:8444
