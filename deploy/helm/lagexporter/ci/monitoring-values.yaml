# Beside a kube-prometheus-stack whose release is named `monitoring`.
image:
  repository: registry.example.com/lagexporter
config:
  kafka:
    server: [kafka:9092]
replicas: 2
commonLabels:
  release: monitoring
serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
dashboards:
  enabled: true
