# deploy/prometheus.yml, with the names of docker-compose.yml's services.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: owlstream
    authorization:
      credentials_file: /run/secrets/viewer_key
    static_configs:
      - targets: ["proxy:8080"]
