apiVersion: 1
providers:
  - name: lagexporter
    folder: Kafka
    type: file
    options:
      path: /etc/grafana/dashboards
