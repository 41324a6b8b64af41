# Alertmanager for lagexporter's alerts, explained in docs/alerts.md. For Alertmanager 0.25 and later.
# Put your teams in place of payments and search, and give each receiver a pager, a chat or a webhook.
# If another label tells your clusters apart, such as env, add it to each `group_by` and `equal`.

route:
  # Alerts about the exporter, and about groups that no team has claimed.
  receiver: platform
  # One notification for a group, on however many topics. A page never waits behind a warning.
  group_by: [job, namespace, kafka_cluster, team, consumergroup, severity]
  # Longer than the rules' interval, since one failure can reach two topics one evaluation apart.
  group_wait: 40s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: ['severity = "info"']
      receiver: nobody
    # Whatever `team` the scrape target has. One notification for each kind of trouble.
    - matchers: ['alertname =~ "KafkaLagExporter.+"']
      group_by: [job, namespace, kafka_cluster, alertname]
    # The producer is at fault, and `team` names the consumer's. One notification for all the groups that it blocks.
    - matchers: ['alertname = "KafkaTransactionHanging"']
      receiver: platform
      group_by: [job, namespace, kafka_cluster, topic, alertname]
    # A risk of loss, and a loss, are news of their own, even to a team that knows that its consumer is down.
    - matchers: ['alertname =~ "KafkaConsumer(RetentionAtRisk|RecordsLost)"']
      group_by: [job, namespace, kafka_cluster, team, consumergroup, alertname]
      routes: &teams
        - matchers: ['team = "payments"']
          receiver: payments
        - matchers: ['team = "search"']
          receiver: search
    # All other alerts go to the same teams.
    - routes: *teams

receivers:
  - name: nobody
  - name: platform
  - name: payments
  - name: search

# A source must be critical, so that an alert which you have made a warning hides no page.
inhibit_rules:
  # What follows from a consumer that does not move.
  - source_matchers: ['alertname =~ "KafkaConsumer(Stalled|Stopped)"', 'severity = "critical"']
    target_matchers: ['alertname =~ "KafkaConsumer(LagRising|BacklogOld|NeverCommits)"']
    equal: [job, namespace, kafka_cluster, team, consumergroup, topic]
  # A team that knows that it is late has the cause in that alert's text.
  - source_matchers: ['alertname = "KafkaConsumerLate"', 'severity = "critical"']
    target_matchers: ['alertname =~ "KafkaConsumer(LagRising|Stalled|Stopped|NeverCommits|LeftTopic)"']
    equal: [job, namespace, kafka_cluster, team, consumergroup, topic]
  - source_matchers: ['alertname =~ "KafkaLagExporter(Absent|Down)"', 'severity = "critical"']
    target_matchers: ['alertname =~ "KafkaLagExporter(Stale|Incomplete)"']
    equal: [job, namespace, kafka_cluster, shard]
