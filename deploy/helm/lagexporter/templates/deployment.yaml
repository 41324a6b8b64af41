{{- if eq (int .Values.shards) 1 }}
apiVersion: apps/v1
kind: Deployment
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
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "lagexporter.selectorLabels" . | nindent 6 }}
  template:
    {{- include "lagexporter.pod" . | nindent 4 }}
{{- end }}
