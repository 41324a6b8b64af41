apiVersion: v1
kind: Service
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labelsWith" (list . .Values.service.labels) | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "lagexporter.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int .Values.service.port }}
      targetPort: metrics
