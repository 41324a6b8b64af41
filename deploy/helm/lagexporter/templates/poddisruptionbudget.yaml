{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "lagexporter.selectorLabels" . | nindent 6 }}
{{- end }}
