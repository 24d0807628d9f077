http:
  routers:
    own-host: { rule: "Path(`/own-host`)", service: own-host }
    weighted: { rule: "Path(`/weighted`)", service: weighted }
    mirrored: { rule: "Path(`/mirrored`)", service: mirrored }
    probed: { rule: "Path(`/probed`)", service: failover }
    sick: { rule: "Path(`/sick`)", service: sick }
    sticky: { rule: "Path(`/sticky`)", service: sticky }
    retried: { rule: "Path(`/retried`)", service: half-dead, middlewares: [again] }
    empty: { rule: "Path(`/empty`)", service: empty }
  middlewares:
    again:
      retry:
        attempts: 2
  services:
    one:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9001
    two:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9002
    own-host:
      loadBalancer:
        passHostHeader: false
        servers:
          - url: http://127.0.0.1:9003
    weighted:
      weighted:
        services:
          - { name: one, weight: 3 }
          - { name: two, weight: 1 }
    mirrored:
      mirroring:
        service: one
        mirrors:
          - { name: two, percent: 100 }
    sick:
      loadBalancer:
        healthCheck: { path: /status/500, interval: 1s, timeout: 900ms }
        servers:
          - url: http://127.0.0.1:9001
    dead:
      loadBalancer:
        healthCheck: { path: /health, interval: 10s }
        servers:
          - url: http://127.0.0.1:8444
    failover:
      failover:
        service: dead
        fallback: two
    sticky:
      loadBalancer:
        sticky:
          cookie: { httpOnly: true, sameSite: lax }
        servers:
          - url: http://127.0.0.1:9003
          - url: http://127.0.0.1:9004
    half-dead:
      loadBalancer:
        servers:
          # Nothing listens here.
          - url: http://127.0.0.1:8081
          - url: http://127.0.0.1:9001
    empty:
      loadBalancer:
        servers: []
