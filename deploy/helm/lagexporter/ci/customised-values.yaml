# HTTPS on another port and path, and the values that are passed on to Kubernetes as they are.
image:
  repository: registry.example.com/lagexporter
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
imagePullSecrets:
  - name: registry
config:
  kafka:
    server: [kafka:9092]
  web:
    telemetry-path: /lag
  server:
    tls:
      enabled: true
      cert-file: /etc/lagexporter/secrets/exporter-tls/tls.crt
      key-file: /etc/lagexporter/secrets/exporter-tls/tls.key
secretMounts: [exporter-tls]
port: 8443
replicas: 2
extraArgs:
  - --group.filter=^(billing|orders-.{1,30})$
extraEnv:
  - name: LAGEXPORTER_LOG__FORMAT
    value: json
extraEnvFrom:
  - secretRef:
      name: more-settings
      optional: true
extraVolumes:
  - name: scratch
    emptyDir: {}
extraVolumeMounts:
  - name: scratch
    mountPath: /scratch
service:
  port: 443
  annotations:
    example.com/owner: streaming
serviceAccount:
  name: kafka-monitor
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/lagexporter
commonLabels:
  team: streaming
podLabels:
  team: on-call
podAnnotations:
  example.com/owner: streaming
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: monitoring
    operator: Exists
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64]}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: lagexporter
priorityClassName: monitoring
serviceMonitor:
  enabled: true
  namespace: default
  labels:
    team: observability
  interval: 1m
  tlsConfig:
    serverName: localhost
    ca:
      secret: {name: exporter-tls, key: ca.crt}
  relabelings:
    - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
  metricRelabelings:
    - {action: drop, sourceLabels: [__name__], regex: process_.*}
dashboards:
  enabled: true
  namespace: default
  annotations:
    grafana_folder: Kafka
