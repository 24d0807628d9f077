# docker compose -f deploy/compose/compose.yaml up --build
# Ballast is then on port 8080, Grafana on localhost:3000 and Prometheus on localhost:9090.
name: ballast

services:
  ballast:
    build: ../..
    environment:
      BALLAST_TO: app:80
    ports: ["8080:8080"]
    read_only: true
    cap_drop: [ALL]
    volumes: ["state:/var/lib/ballast"]

  app:
    image: nginx:stable-alpine
    deploy: { replicas: 3 }

  prometheus:
    image: prom/prometheus
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ballast.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../grafana/ballast.json:/etc/grafana/dashboards/ballast.json:ro

volumes:
  state:
