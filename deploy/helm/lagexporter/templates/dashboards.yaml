{{- if .Values.dashboards.enabled }}
{{- /* dashboards/ is a link to grafana/dashboards. Helm follows it, and `helm package` copies the files in. */}}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lagexporter.fullname" $ }}-dashboard-{{ base $path | trimSuffix ".json" | trimPrefix "lagexporter-" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labelsWith" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar writes every ConfigMap's keys into one folder, where overview.json could meet another. */}}
  lagexporter-{{ base $path | trimPrefix "lagexporter-" }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- else }}
{{- fail "dashboards.enabled: the chart's dashboards/ is not a link to grafana/dashboards; clone with `git -c core.symlinks=true`, or copy that folder in" }}
{{- end }}
{{- end }}
