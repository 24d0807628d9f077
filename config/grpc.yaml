# gRPC without TLS. Each call is balanced by itself, also where a client keeps one connection.
listeners:
  grpc: { bind: ":50051" }

pools:
  service:
    protocol: http2
    servers: [127.0.0.1:9001, 127.0.0.1:9002]
    balance: least-connections
    health: { grpc: true }
