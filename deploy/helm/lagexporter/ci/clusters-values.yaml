# Two clusters, one of them with credentials of its own.
image:
  repository: registry.example.com/lagexporter
config:
  clusters:
    - name: open
      kafka:
        server: [kafka:9092]
      group:
        exclude: ^console-consumer-
    - name: secured
      kafka:
        server: [kafka:9093]
      sasl:
        enabled: true
        mechanism: scram-sha512
        username: lagexporter
        password-file: /etc/lagexporter/secrets/kafka-user/password
      tls:
        enabled: true
        ca-file: /etc/lagexporter/secrets/kafka-ca/ca.crt
secretMounts: [kafka-user, kafka-ca]
