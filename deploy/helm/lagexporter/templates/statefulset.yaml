{{- if gt (int .Values.shards) 1 }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labels" . | nindent 4 }}
  {{- with .Values.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ mul .Values.shards .Values.replicas }}
  serviceName: {{ include "lagexporter.fullname" . }}-pods
  # Shards do not depend on each other, so they start together. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "lagexporter.selectorLabels" . | nindent 6 }}
  template:
    {{- include "lagexporter.pod" . | nindent 4 }}
  {{- if include "lagexporter.claimsState" . }}
  volumeClaimTemplates:
    - metadata:
        name: lagexporter-state
      spec:
        {{- toYaml .Values.state.volumeClaim | nindent 8 }}
  {{- end }}
---
# Gives each pod a DNS name, for one shard's status page or JSON.
# It lists no port, or the ServiceMonitor would scrape every pod twice.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lagexporter.fullname" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "lagexporter.selectorLabels" . | nindent 4 }}
{{- end }}
