# The keys that came after format-1.yaml. Once released, every later release must load this file as it is.
kafka:
  group-calls: admin-client
clusters:
  - name: east
    kafka:
      server: east:9092
  - name: west
    kafka:
      server: west:9092
      group_calls: direct
  - name: lake
    kafka:
      server: lake:9092
      group-calls: auto
