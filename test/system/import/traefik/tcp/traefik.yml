global:
  checkNewVersion: false
  sendAnonymousUsage: false
providers:
  file:
    filename: /etc/site/dynamic.yml
entryPoints:
  plain:
    address: 127.0.0.1:8080/tcp
  ended:
    address: 127.0.0.1:8443
  passed:
    address: 127.0.0.1:8444
