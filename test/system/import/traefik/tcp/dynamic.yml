tls:
  stores:
    default:
      defaultCertificate: { certFile: /etc/site/site.crt, keyFile: /etc/site/site.key }
tcp:
  routers:
    plain:
      entryPoints: [plain]
      rule: HostSNI(`*`)
      middlewares: [local]
      service: one
    office:
      entryPoints: [plain]
      rule: ClientIP(`127.0.0.5`)
      service: two
    named:
      entryPoints: [ended]
      rule: HostSNI(`a.site.test`)
      service: two
      tls: {}
    others:
      entryPoints: [ended]
      rule: HostSNI(`*`)
      service: one
      tls: {}
    passed:
      entryPoints: [passed]
      rule: HostSNIRegexp(`^.+\.site\.test$`)
      service: ended
      tls:
        passthrough: true
  middlewares:
    local:
      ipAllowList:
        sourceRange: [127.0.0.1]
  services:
    one: { loadBalancer: { servers: [{ address: "127.0.0.1:9001" }] } }
    two: { loadBalancer: { servers: [{ address: "127.0.0.1:9002" }] } }
    ended: { loadBalancer: { servers: [{ address: "127.0.0.1:8443" }] } }
