{{- if .Values.serviceMonitor.enabled }}
{{- $monitor := .Values.serviceMonitor }}
{{- $shards := ternary (until (int .Values.shards)) list (gt (int .Values.shards) 1) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ $monitor.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labelsWith" (list . $monitor.labels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames:
      - {{ .Release.Namespace | quote }}
  selector:
    matchLabels:
      {{- include "lagexporter.selectorLabels" . | nindent 6 }}
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int . }}
  {{- end }}
  {{- with $monitor.targetLabels }}
  targetLabels:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  endpoints:
    - port: metrics
      path: {{ get (include "lagexporter.settings" . | fromYaml) "web.telemetry-path" | default "/metrics" | quote }}
      scheme: {{ $monitor.scheme | default (include "lagexporter.scheme" .) }}
      {{- range $key := list "interval" "scrapeTimeout" "tlsConfig" "basicAuth" "metricRelabelings" }}
      {{- with get $monitor $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if or $shards $monitor.relabelings }}
      relabelings:
        {{- /* The alerts need to know which pods are copies of one shard, to notice that all of them are gone. */}}
        {{- range $shard := $shards }}
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          regex: .+-({{ untilStep $shard (mul $.Values.shards (max 1 $.Values.replicas) | int) (len $shards) | join "|" }})
          targetLabel: shard
          replacement: {{ quote $shard }}
        {{- end }}
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
