# Teams keep their policy files in ConfigMaps of their own, in the release's namespace.
image:
  repository: registry.example.com/lagexporter
config:
  kafka:
    server: [kafka:9092]
  policies:
    - {group: ^billing, labels: {team: payments}, include: teams/payments/*.yaml}
    - {group: ^search, labels: {team: search}, include: teams/search/*.yaml}
teamConfigMaps:
  payments: payments-policies
  search: search-policies
