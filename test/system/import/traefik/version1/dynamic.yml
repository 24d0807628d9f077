# What old.toml says, in today's words.
tls:
  certificates:
    - { certFile: /etc/site/site.crt, keyFile: /etc/site/site.key }
http:
  routers:
    to-https:
      entryPoints: [http]
      rule: Host(`site.test`)
      middlewares: [to-https]
      service: web
    web:
      entryPoints: [https]
      rule: Host(`site.test`) || Host(`www.site.test`)
      priority: 1
      middlewares: [web]
      service: web
    api:
      entryPoints: [https]
      rule: Host(`site.test`) && PathPrefix(`/api`)
      middlewares: [strip, add]
      service: api
    admin:
      entryPoints: [https]
      rule: HostRegexp(`^[a-z]+\.site\.test$`) && PathPrefix(`/admin`)
      middlewares: [local, password]
      service: web
  middlewares:
    to-https: { redirectScheme: { scheme: https, port: "8443" } }
    web: { headers: { frameDeny: true, customRequestHeaders: { X-Site: main } } }
    strip: { stripPrefix: { prefixes: [/api], forceSlash: true } }
    add: { addPrefix: { prefix: /v1 } }
    local: { ipAllowList: { sourceRange: [127.0.0.1/32] } }
    password: { basicAuth: { users: ["admin:$apr1$abcdefgh$h9FWgUz3n9YxylKLlR5SQ/"] } }
  services:
    web: { loadBalancer: { servers: [{ url: "http://127.0.0.1:9001" }] } }
    api: { loadBalancer: { passHostHeader: false, servers: [{ url: "http://127.0.0.1:9002" }] } }
