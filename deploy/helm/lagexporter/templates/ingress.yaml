{{- if (.Values.ingress).enabled }}
{{- $ingress := .Values.ingress }}
{{- if not $ingress.hosts }}
{{- fail "ingress.hosts is required with ingress.enabled, such as [{host: lag.example.com}]" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labelsWith" (list . $ingress.labels) | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths | default (list dict) }}
          - path: {{ .path | default "/" | quote }}
            pathType: {{ .pathType | default "Prefix" }}
            backend:
              service:
                name: {{ include "lagexporter.fullname" $ }}
                port:
                  name: metrics
          {{- end }}
    {{- end }}
{{- end }}
