# SCRAM over TLS. The Secret kafka-user has the keys username and password, and kafka-ca has ca.crt.
image:
  repository: registry.example.com/lagexporter
config:
  kafka:
    server: [kafka:9093]
  sasl:
    enabled: true
    mechanism: scram-sha512
  tls:
    enabled: true
    ca-file: /etc/lagexporter/secrets/kafka-ca/ca.crt
existingSecret:
  name: kafka-user
secretMounts: [kafka-ca]
