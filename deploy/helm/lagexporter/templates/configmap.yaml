{{- include "lagexporter.checkConfig" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labels" . | nindent 4 }}
data:
  lagexporter.yml: |
    {{- toYaml .Values.config | nindent 4 }}
