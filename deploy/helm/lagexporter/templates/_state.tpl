{{/* Not empty unless `state.enabled` is false. Under `helm upgrade --reuse-values` it may be absent. */}}
{{- define "lagexporter.keepsState" -}}
{{- if ne (toString (.Values.state).enabled) "false" }}yes{{ end -}}
{{- end -}}

{{/* Not empty if the chart is to set state.KEY, as neither `config` nor `extraEnv` does. Takes (list $ key). */}}
{{- define "lagexporter.setsState" -}}
{{- $root := first . -}}
{{- $own := get (include "lagexporter.settings" $root | fromYaml) (print "state." (last .)) -}}
{{- range $root.Values.extraEnv -}}
{{- $own = or $own (eq .name (print "LAGEXPORTER_STATE__" (upper (last $)))) -}}
{{- end -}}
{{- if not $own }}{{ include "lagexporter.keepsState" $root }}{{ end -}}
{{- end -}}

{{/* Not empty if a new pod is to ask a running one. The chart has no password or certificate to ask with. */}}
{{- define "lagexporter.asksPeer" -}}
{{- $webConfig := get (include "lagexporter.settings" . | fromYaml) "web.config.file" -}}
{{- if and (eq (include "lagexporter.scheme" .) "http") (not $webConfig) -}}
{{- include "lagexporter.setsState" (list . "from") -}}
{{- end -}}
{{- end -}}

{{/* Not empty if each pod has a persistent volume for its state. */}}
{{- define "lagexporter.claimsState" -}}
{{- if (.Values.state).volumeClaim -}}
{{- if eq (int .Values.shards) 1 -}}
{{- fail "state.volumeClaim is only for shards: a Deployment's new pod takes the state from the old one" -}}
{{- end -}}
{{- include "lagexporter.keepsState" . -}}
{{- end -}}
{{- end -}}
