# The same file serves both nodes of a pair. So do the ticket keys, the certificate and the secret.

listeners:
  secure:
    # Every address, so that the shared one works from the moment it arrives.
    bind: ":443"
    tls:
      certificates:
        - { cert: site.crt, key: site.key }

pools:
  app:
    servers: [192.0.2.100:9001, 192.0.2.100:9002]
    health: { path: /healthz }
    sticky: { secret: "${BALLAST_STICKY_SECRET}" }

ticket_keys: { file: ticket.keys }
metrics: { bind: 127.0.0.1:9180 }

# At a planned stop, /ready fails for this long first, and the address moves while this node still serves.
shutdown_delay: 4s
