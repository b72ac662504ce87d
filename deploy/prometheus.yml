# docs/monitoring.md says how to start this. Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: owlstream
    authorization:
      credentials_file: viewer.key # owlstream keys create viewer --name prometheus
    static_configs:
      # Each replica reports the whole installation, so any one, several, or their load balancer will do.
      - targets: ["127.0.0.1:8000"]
