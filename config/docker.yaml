# The image's own config. Set BALLAST_TO, or mount a folder with your ballast.yaml at /etc/ballast.

listeners:
  web:
    bind: ":8080"

pools:
  app:
    # Each address that the name resolves to is a server, so a scaled service needs no more than this.
    servers: ["${BALLAST_TO:-app:8080}"]
    health: { interval: 2s }

metrics:
  bind: ":9180"

# Docker kills a container 10 s after asking it to stop.
shutdown_grace: 8s
