# Behind an Ingress and a NetworkPolicy, with a sidecar and objects of your own.
image:
  repository: registry.example.com/lagexporter
config:
  kafka:
    server: [kafka:9092]
annotations:
  reloader.stakater.com/auto: "true"
service:
  labels:
    owner: streaming
serviceMonitor:
  enabled: true
  sampleLimit: 1000000
  targetLabels: [owner]
ingress:
  enabled: true
  className: internal
  annotations:
    cert-manager.io/cluster-issuer: internal
  hosts:
    - host: lag.example.com
    - host: probes.example.com
      paths:
        - {path: /probe/offset, pathType: Exact}
  tls:
    - secretName: lag-tls
      hosts: [lag.example.com, probes.example.com]
networkPolicy:
  enabled: true
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: [monitoring, ingress]}
      ports:
        - port: metrics
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: kafka
      ports:
        - port: 9092
extraContainers:
  - name: token-refresher
    image: registry.example.com/token-refresher:1.0
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: "{{ .Release.Name }}-owner"
    data:
      team: streaming
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ include "lagexporter.fullname" . }}-address
      labels:
        {{- include "lagexporter.labels" . | nindent 4 }}
    data:
      url: http://{{ include "lagexporter.fullname" . }}:{{ .Values.service.port }}
