{{- define "lagexporter.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* At most 52 characters: a StatefulSet with a longer name is accepted, and then cannot create its pods. */}}
{{- define "lagexporter.fullname" -}}
{{- $name := include "lagexporter.name" . -}}
{{- $full := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name)) | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $full) -}}
{{- $full = printf "lagexporter-%s" $full -}}
{{- end -}}
{{- if gt (len $full) 52 -}}
{{- $full = printf "%s-%s" (trunc 45 $full | trimSuffix "-") (sha256sum $full | trunc 6) -}}
{{- end -}}
{{- $full -}}
{{- end -}}

{{- define "lagexporter.selectorLabels" -}}
app.kubernetes.io/name: {{ include "lagexporter.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "lagexporter.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_") -}}
{{- merge (include "lagexporter.selectorLabels" . | fromYaml) .Values.commonLabels $own | toYaml -}}
{{- end -}}

{{/* The common labels and some more, with no key twice. Takes (list $ labels). */}}
{{- define "lagexporter.labelsWith" -}}
{{- $root := first . -}}
{{- merge (include "lagexporter.selectorLabels" $root | fromYaml) (last . | default dict) (include "lagexporter.labels" $root | fromYaml) | toYaml -}}
{{- end -}}

{{- define "lagexporter.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (ternary (include "lagexporter.fullname" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "lagexporter.image" -}}
{{- $repository := required "image.repository is required: no image is published, so build and push one (docs/deploying.md)" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* How the exporter's own port is spoken to: http or https. */}}
{{- define "lagexporter.scheme" -}}
{{- if include "lagexporter.isOn" (list . "server.tls.enabled") }}https{{ else }}http{{ end -}}
{{- end -}}

{{/* A probe's handler. Takes (list $ path). The kubelet has no client certificate to show. */}}
{{- define "lagexporter.probe" -}}
{{- $root := first . -}}
{{- $scheme := include "lagexporter.scheme" $root | upper -}}
{{- if and (eq $scheme "HTTPS") (include "lagexporter.isOn" (list $root "server.tls.mutual-auth-enabled")) -}}
{{- $scheme = "TCP" -}}
{{- end -}}
{{- $scheme = $root.Values.probes.scheme | default $scheme -}}
{{- if eq $scheme "TCP" -}}
tcpSocket:
  port: metrics
{{- else -}}
httpGet:
  path: {{ last . }}
  port: metrics
  scheme: {{ $scheme }}
{{- end -}}
{{- end -}}
