http:
  routers:
    shop:
      entryPoints: [websecure]
      rule: Host(`site.test`) || Host(`www.site.test`)
      middlewares: [usual]
      service: shop
    tools:
      rule: Host(`tools.site.test`)
      middlewares: [slash, squeeze]
      service: shop
      tls: {}
    blog:
      rule: Host(`blog.test`) || Host(`www.blog.test`)
      middlewares: [to-www]
      service: shop
    api:
      rule: Host(`api.site.test`)
      middlewares: [cors]
      service: shop
  services:
    shop:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9001
