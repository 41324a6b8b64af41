image:
  # Required. No image is published: build one from the Dockerfile and push it to your registry.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  # sha256:..., used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The exporter's YAML settings, as in docs/settings.md. Give `kafka.server` or a list of `clusters`.
# They go into a ConfigMap, so passwords are refused here: use existingSecret or secretMounts.
# Running pods reload policies, filters and the like. Other changes replace them: see docs/deploying.md.
config: {}
#   kafka:
#     server: [my-kafka:9092]
#   sasl:
#     enabled: true
#     mechanism: scram-sha512

# A Secret with the SASL user name and password. Set usernameKey to "" if it holds only the password.
# A new password is picked up without a restart.
existingSecret:
  name: ""
  usernameKey: username
  passwordKey: password

# Names of Secrets to mount. Each key becomes the file /etc/lagexporter/secrets/<name>/<key>, for `config` to name.
secretMounts: []

# ConfigMaps that hold teams' policy files, by team, as in docs/policies.md. For {payments: payments-policies}, a policy
# can `include: teams/payments/*.yaml`. A change to such a ConfigMap restarts no pod, and a missing one stops none.
teamConfigMaps: {}

# Above 1, groups and topics are split over this many shards, which run as a StatefulSet.
shards: 1
# Copies of the exporter, or of each shard. Every copy polls Kafka.
replicas: 1

# Keeps verdicts through a restart: see docs/restarts.md.
state:
  enabled: true
  # For shards without replicas: the spec of a claim for each pod. Kubernetes refuses to add it to a running StatefulSet.
  volumeClaim: {}
  #   accessModes: [ReadWriteOnce]
  #   resources: {requests: {storage: 1Gi}}

extraArgs: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
# More containers for each pod. In a restricted namespace, each needs a securityContext like the one below.
extraContainers: []
# More manifests, each a map or a string. They are rendered as templates.
extraObjects: []

# The port of the container.
port: 9308

service:
  type: ClusterIP
  port: 9308
  labels: {}
  annotations: {}

# The exporter asks for no password unless config.web.config.file lists users.
ingress:
  enabled: false
  className: ""
  labels: {}
  annotations: {}
  hosts: []
  #   - host: lag.example.com
  #     paths: [{path: /, pathType: Prefix}]  # the default
  tls: []

networkPolicy:
  enabled: false
  # NetworkPolicy rules. If empty, anyone may connect to the exporter's port, and to no other.
  ingress: []
  # NetworkPolicy rules, to which DNS is added. If empty, this policy says nothing about outgoing traffic.
  egress: []

probes:
  # HTTP, HTTPS, or TCP where the exporter asks for a client certificate. If empty, it follows config.server.tls.
  scheme: ""
  startup:
    periodSeconds: 2
    timeoutSeconds: 5
    failureThreshold: 60
  liveness:
    periodSeconds: 20
    timeoutSeconds: 10
    failureThreshold: 3
  readiness:
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 3

# There is no CPU limit, because a poll is a short burst and throttling only delays it.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 512Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# The exporter never calls the Kubernetes API. The account is there for cloud identities, such as MSK IAM.
serviceAccount:
  create: true
  name: ""
  annotations: {}

# Applies when replicas is above 1: a node drain then evicts one pod at a time.
podDisruptionBudget:
  enabled: true

nameOverride: ""
fullnameOverride: ""
commonLabels: {}
# Of the Deployment or StatefulSet.
annotations: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# If empty, the pods prefer different nodes.
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

serviceMonitor:
  enabled: false
  # The release's namespace, if empty.
  namespace: ""
  # kube-prometheus-stack selects only monitors with the label `release: <its release name>`.
  labels: {}
  # With prometheusRule, at most its confirmSeconds, a quarter of its windowSeconds, and 2m.
  interval: 30s
  scrapeTimeout: 10s
  # http or https. If empty, it follows config.server.tls.
  scheme: ""
  tlsConfig: {}
  basicAuth: {}
  relabelings: []
  metricRelabelings: []
  # Prometheus drops the whole of a scrape that has more samples than this. 0 sets no limit.
  sampleLimit: 0
  # Labels of the Service to copy to every series.
  targetLabels: []

# Alerts, explained in docs/alerts.md.
prometheusRule:
  enabled: false
  # Default: the release's namespace.
  namespace: ""
  # Labels of the resource. kube-prometheus-stack loads only rules that bear its `release: NAME`.
  labels: {}
  # Labels added to every alert, for routing.
  alertLabels: {}
  # PromQL matchers that pick this release's series, such as job="lag", env="prod". Use no replica label (instance, pod).
  # Default: this release's job and namespace if the ServiceMonitor is enabled, otherwise every lagexporter.
  selector: ""
  # Target labels that differ between replicas, beside the usual ones (instance, pod, node, ...).
  extraReplicaLabels: []
  # Which consumer groups can alert. Regular expressions that match the whole name.
  groups:
    include: "(?s).*"
    exclude: "console-consumer-.*"
  # Names of alerts to leave out.
  disabled: []
  # Another severity for an alert, such as KafkaConsumerBacklogOld: critical.
  severity: {}
  # Where your copy of docs/runbooks.md is served. Each alert gets a runbook_url into it.
  runbookUrl: ""
  # Where people reach the status page, such as https://lag.example.com. Each consumer alert links to its group there.
  exporterUrl: ""
  # Your own alerts and recording rules, as in a Prometheus rule file. They are not run through Helm's templates.
  additionalRules: []
  thresholds:
    # How often the rules are evaluated.
    intervalSeconds: 30
    # The span over which troughs are taken and conditions must last.
    windowSeconds: 300
    # How long a finding stays pending before it fires.
    confirmSeconds: 60
    # Rising lag alerts only above this many records, this age, and this growth per window.
    risingMinLag: 1000
    risingMinAgeSeconds: 60
    risingGrowthPercent: 2
    # How old a backlog may be where no policy sets an objective, unless it is on course to drain within drainSeconds.
    maxAgeSeconds: 900
    drainSeconds: 3600
    # Alert when the oldest unread record has used this much of the topic's retention time.
    retentionUsedPercent: 80
    # A topic that had no member and no new commit for this long is abandoned, and cannot page.
    activeSeconds: 86400
    # The last good poll may be this old.
    staleSeconds: 600

# One ConfigMap for each Grafana dashboard, for Grafana's sidecar to load.
dashboards:
  enabled: false
  # The release's namespace, if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
