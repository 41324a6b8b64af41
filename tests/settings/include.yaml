# `include`, with the files in teams/. Files like these are in use, so never edit them: pin new keys beside them.
kafka:
  server: kafka:9092
policies:
  - {group: ^payments, labels: {team: payments}, include: teams/payments/*.yaml}
  - {group: ^search, labels: {team: search}, include: teams/search/policies.yaml}
  - {objective: 1d}
