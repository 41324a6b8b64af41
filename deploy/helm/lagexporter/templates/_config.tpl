{{/*
`config` as YAML of one level, such as `server.tls.cert-file: x` or `clusters.0.name: y`, without what is off or empty.
The exporter takes keys nested or dotted, with - or _, in any case, so the chart must too.
*/}}
{{- define "lagexporter.settings" -}}
{{- $flat := dict -}}
{{- $settings := dict -}}
{{- include "lagexporter.flatten" (list $flat "" .Values.config) -}}
{{- range $path, $value := $flat -}}
{{- if $value -}}
{{- $_ := set $settings ($path | lower | replace "_" "-") (toString $value) -}}
{{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{/* Takes (list result prefix value). It leaves out the policies, which can be many and never concern the chart. */}}
{{- define "lagexporter.flatten" -}}
{{- $flat := index . 0 -}}
{{- $path := index . 1 -}}
{{- $value := last . -}}
{{- if eq (lower $path) ".policies" -}}
{{- else if or (kindIs "map" $value) (kindIs "slice" $value) -}}
{{- range $key, $item := $value -}}
{{- include "lagexporter.flatten" (list $flat (printf "%s.%s" $path (toString $key | trim)) $item) -}}
{{- end -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- $_ := set $flat (trimPrefix "." $path) $value -}}
{{- end -}}
{{- end -}}

{{/*
Changes whenever the pods must be replaced. It leaves out the settings that a running exporter always reloads.
How to reach a cluster is not among them, because a reload never gives up TLS or a login.
*/}}
{{- define "lagexporter.checksum" -}}
{{- $reloaded := `^(clusters\.[0-9]+\.)?(group|topic|lag|status|metrics|offset|poll|probe|mirrors|kafka\.labels|kafka\.isolation-level)(\.|$)` -}}
{{- $flat := dict -}}
{{- include "lagexporter.flatten" (list $flat "" .Values.config) -}}
{{- range $path := keys $flat -}}
{{- if regexMatch $reloaded ($path | lower | replace "_" "-") -}}
{{- $_ := unset $flat $path -}}
{{- end -}}
{{- end -}}
{{- toJson $flat | sha256sum -}}
{{- end -}}

{{/* Not empty if a switch in `config` is on. Takes (list $ path). */}}
{{- define "lagexporter.isOn" -}}
{{- regexFind "(?i)^(true|t|yes|y|on|1)$" (get (include "lagexporter.settings" (first .) | fromYaml) (last .)) -}}
{{- end -}}

{{/* Mistakes that would otherwise show only as a crashing pod, or as a password in a ConfigMap. */}}
{{- define "lagexporter.checkConfig" -}}
{{- $secret := "(?i)(password|passphrase|secret|secret.access.key|session.token|jaas.config|oauthbearer.config|key.pem|keystore.key)" -}}
{{- /* An @ before the URL's path, or after a password that holds a slash. */ -}}
{{- $login := "^[^/]*(//[^/]*)?(@|:[0-9]*[^/0-9].*@)" -}}
{{- $hasServer := or .Values.extraArgs .Values.extraEnv .Values.extraEnvFrom -}}
{{- range $path, $value := include "lagexporter.settings" . | fromYaml -}}
{{- if regexMatch "^(clusters|kafka\\.(server|config-file|property))" $path -}}
{{- $hasServer = true -}}
{{- end -}}
{{- if hasPrefix "shard." $path -}}
{{- fail "config.shard is set by the chart: use the value `shards`" -}}
{{- else if eq $path "web.listen-address" -}}
{{- fail "config.web.listen-address is set by the chart: use the value `port`" -}}
{{- else if or (hasSuffix "sasl.password" $path) (and (eq $path "state.from") (contains "@" $value)) (and (contains "kafka.property" $path) (or (regexMatch (printf "%s$" $secret) $path) (regexMatch (printf "^[^=]*%s *=" $secret) $value))) -}}
{{- fail (printf "config.%s would put a secret in a ConfigMap: use existingSecret or secretMounts" $path) -}}
{{- else if and (eq $path "otlp.endpoint") (regexMatch $login $value) -}}
{{- fail "config.otlp.endpoint would put a secret in a ConfigMap: take the login out of the URL, put OTEL_EXPORTER_OTLP_HEADERS=Authorization=Basic%20<base64 of user:password> in a Secret, and name that in extraEnvFrom" -}}
{{- else if and (eq $path "state.from") (regexMatch $login $value) -}}
{{- fail "config.state.from would put a secret in a ConfigMap: put LAGEXPORTER_STATE__FROM in a Secret, and name that in extraEnvFrom" -}}
{{- else if and (hasSuffix "url" $path) (regexMatch $login $value) -}}
{{- fail (printf "config.%s would put a secret in a ConfigMap: take the login out of the URL, and use existingSecret" $path) -}}
{{- end -}}
{{- end -}}
{{- if not $hasServer -}}
{{- fail "config.kafka.server is required, or a list of config.clusters" -}}
{{- end -}}
{{- end -}}
