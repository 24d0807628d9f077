# An API with limits and a canary, which takes one request in ten and every request that asks for it.
listeners:
  web:
    bind: ":8080"
    limits: { body_size: 1MiB, connections_per_address: 200 }

routes:
  - name: preview
    match: { path_prefix: /api, header: { X-Canary: "1" } }
    rate_limit: { rate: 10/s }
    rewrite: { strip_prefix: /api }
    pool: canary
  - name: api
    match: { path_prefix: /api }
    rate_limit:
      - { rate: 100/s, burst: 200, by: address }
      - { rate: 5000/s, by: route }
    rewrite: { strip_prefix: /api }
    timeouts: { response: 10s }
    split: { stable: 9, canary: 1 }

pools:
  stable:
    servers: [127.0.0.1:9001, 127.0.0.1:9002]
    balance: least-connections
    health: { path: /healthz }
    slow_start: 30s
  canary:
    servers: [127.0.0.1:9003]
    health: { path: /healthz }

metrics: { bind: 127.0.0.1:9180 }
