http:
  routers:
    home:
      rule: Host(`site.test`)
      service: one
    api:
      rule: Host(`site.test`) && PathPrefix(`/api`)
      service: two
    writes:
      rule: Host(`site.test`) && PathPrefix(`/api`) && (Method(`POST`) || Method(`PUT`)) && !Path(`/api/search`)
      service: three
    pinned:
      rule: Path(`/api/pinned`)
      priority: 1000
      service: one
    previews:
      rule: HostRegexp(`^pr-\d+\.site\.test$`) || Host("preview.site.test")
      service: three
    images:
      rule: Host(`site.test`) && PathRegexp(`\.(png|jpg)$`)
      service: three
    beta:
      rule: >-
        Host(`site.test`) && (Header(`X-Beta`, `1`) || Query(`beta`, `yes`) || Query(`debug`)
        || HeaderRegexp(`User-Agent`, `(?i)bot`) || QueryRegexp(`v`, `^\d+$`))
      service: three@file
    office:
      rule: ClientIP(`127.0.0.8/29`) && PathPrefix(`/`) && PathPrefix(`/office`)
      service: two
    inside:
      entrypoints: [internal]
      rule: PathPrefix(`/`)
      service: two
  services:
    one:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9001
    two:
      loadbalancer:
        servers:
          - url: http://127.0.0.1:9002/
    three:
      loadBalancer:
        servers:
          - url: '{{ env "THIRD_HOST" }}:9003'
