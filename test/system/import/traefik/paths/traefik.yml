global:
  checkNewVersion: false
  sendAnonymousUsage: false
providers:
  file:
    filename: /etc/site/dynamic.toml
entryPoints:
  web:
    address: 127.0.0.1:8080
  traefik:
    address: 127.0.0.1:8081
