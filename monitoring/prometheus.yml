# For the compose file's `monitoring` profile. To be notified, add your Alertmanager under `alerting`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: mahal
    authorization:
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: ["mahal:8000"]
