global:
  scrape_interval: 5s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: ballast
    static_configs:
      - targets: ["ballast:9180"]
