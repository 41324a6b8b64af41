# What render.sh makes lagexporter.yaml from.
image:
  repository: registry.example.com/lagexporter
config:
  kafka:
    server: [kafka:9092]
