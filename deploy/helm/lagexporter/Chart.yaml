apiVersion: v2
name: lagexporter
description: Kafka consumer lag for Prometheus, with alerts and dashboards
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
keywords: [kafka, prometheus, consumer-lag]
