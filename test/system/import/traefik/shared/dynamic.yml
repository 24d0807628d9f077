tls:
  certificates:
    - { certFile: /etc/site/site.crt, keyFile: /etc/site/site.key }
http:
  routers:
    www:
      entryPoints: [websecure]
      rule: Host(`www.site.test`)
      service: one
      tls: {}
    inner:
      entryPoints: [inner]
      rule: PathPrefix(`/`)
      service: two
      tls: {}
  services:
    one: { loadBalancer: { servers: [{ url: "http://127.0.0.1:9001" }] } }
    two: { loadBalancer: { servers: [{ url: "http://127.0.0.1:9002" }] } }
tcp:
  routers:
    tenants:
      entryPoints: [websecure]
      rule: HostSNIRegexp(`^.+\.site\.test$`)
      service: inner
      tls:
        passthrough: true
  services:
    inner: { loadBalancer: { servers: [{ address: "127.0.0.1:8444" }] } }
