http:
  routers:
    admin: &app
      entryPoints: [web]
      rule: PathPrefix(`/admin`)
      middlewares: [loopback, office, password]
      service: app
    staff:
      <<: *app
      rule: PathPrefix(`/staff`)
      middlewares: [from-file]
    limited:
      <<: *app
      rule: PathPrefix(`/limited`)
      middlewares: [limit]
    signed-in:
      <<: *app
      rule: PathPrefix(`/signed-in`)
      middlewares: [accepts]
    signed-out:
      <<: *app
      rule: PathPrefix(`/signed-out`)
      middlewares: [rejects]
    upload:
      <<: *app
      rule: PathPrefix(`/upload`)
      middlewares: [small]
    proxied:
      entryPoints: [behind]
      rule: PathPrefix(`/`)
      middlewares: [https-only, real-client]
      service: app
  middlewares:
    loopback:
      ipAllowList:
        sourceRange: [127.0.0.0/29]
    office:
      ipWhiteList:
        sourceRange: [127.0.0.1, 127.0.0.9]
    password:
      basicAuth:
        users: ["admin:$apr1$abcdefgh$h9FWgUz3n9YxylKLlR5SQ/"]
        removeHeader: true
        headerField: X-User
    from-file:
      basicAuth:
        usersFile: /etc/site/users
    limit:
      rateLimit:
        average: 1
        period: 1h
        burst: 2
    accepts:
      forwardAuth:
        address: http://127.0.0.1:9004/verify
        authResponseHeaders: [X-Powered-By, X-User]
    rejects:
      forwardAuth:
        address: http://127.0.0.1:9004/status/401
    small:
      buffering:
        maxRequestBodyBytes: 10
    https-only:
      redirectScheme:
        scheme: https
    real-client:
      ipAllowList:
        sourceRange: [192.0.2.0/24]
        ipStrategy:
          depth: 1
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9001
