# A site with automatic HTTPS. The CA must reach this host on port 443 or 80 under both names.
listeners:
  web: { bind: ":80", redirect: https }
  secure:
    bind: ":443"
    tls: { acme: [example.com, www.example.com] }

acme:
  email: ops@example.com

routes:
  - name: www
    match: { host: www.example.com }
    redirect: { to: "https://example.com{uri}", status: 301 }
  - pool: app
    compress: true
    response_headers:
      set: { Strict-Transport-Security: max-age=31536000 }

pools:
  app:
    servers: [127.0.0.1:9001, 127.0.0.1:9002]
    health: { path: /healthz }
    sticky: { secret: "${STICKY_SECRET:-}" } # give every instance the same
