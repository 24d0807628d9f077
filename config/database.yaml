# A database in TCP mode. The standby serves when the primary is down; promoting it is the database's own job.
listeners:
  database:
    bind: ":5432"
    mode: tcp
    pool: postgres
    allow: [127.0.0.0/8, 10.0.0.0/8]

pools:
  postgres:
    servers:
      - { name: primary, address: 127.0.0.1:9001 }
      - { name: standby, address: 127.0.0.1:9002, backup: true }
    health: { interval: 1s, on_down: close }
    timeouts: { tunnel: 8h }
