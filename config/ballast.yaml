# What `ballast demo` serves. Edit it while the demo runs: each save is applied at once.
# The variables only move the ports, for when these are taken.

listeners:
  web:
    bind: 127.0.0.1:${BALLAST_DEMO_HTTP:-8080}
  secure:
    bind: 127.0.0.1:${BALLAST_DEMO_HTTPS:-8443}
    tls:
      certificates:
        # The demo makes these. So does `ballast certs generate localhost`.
        - { cert: ../certs/localhost.crt, key: ../certs/localhost.key }

# With one pool and no routes, everything goes to that pool.
pools:
  app:
    balance: round-robin # or least-connections
    servers:
      - name: a
        address: 127.0.0.1:${BALLAST_DEMO_A:-9001}
      - name: b
        address: 127.0.0.1:${BALLAST_DEMO_B:-9002}
      - name: c
        address: 127.0.0.1:${BALLAST_DEMO_C:-9003}
    health:
      path: /healthz
      interval: 2s
      timeout: 1s
      retries: 2

metrics:
  bind: 127.0.0.1:${BALLAST_DEMO_METRICS:-9180}

log:
  level: info
  access: stdout
  only: errors # or all; the demo sends a few requests a second of its own
