global:
  checkNewVersion: false
  sendAnonymousUsage: false
providers:
  file:
    filename: /etc/site/dynamic.yml
entryPoints:
  web:
    address: 127.0.0.1:8080
    asDefault: true
  internal:
    address: 127.0.0.1:8081
