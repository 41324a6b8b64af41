{{- /* files/rules.yml comes from the same source as deploy/prometheus/rules.yml, with <<settings>> left open. */}}
{{- if .Values.prometheusRule.enabled }}
{{- $values := .Values.prometheusRule }}
{{- $file := .Files.Get "files/rules.yml" | fromYaml }}
{{- $group := first $file.groups }}

{{- $alerts := list }}
{{- range $group.rules }}{{ with .alert }}{{ $alerts = append $alerts . }}{{ end }}{{ end }}
{{- range concat $values.disabled (keys $values.severity) }}
  {{- if not (has . $alerts) }}
    {{- fail (printf "prometheusRule: there is no alert named %q; choose from %s" . (join ", " $alerts)) }}
  {{- end }}
{{- end }}
{{- range $name, $pattern := $values.groups }}
  {{- /* Prometheus would refuse the whole file. Go's regular expressions are its own. */}}
  {{- if not (regexMatch (printf "(?:%s)|" $pattern) "") }}
    {{- fail (printf "prometheusRule.groups.%s: %q is not a regular expression" $name $pattern) }}
  {{- end }}
{{- end }}
{{- if lt (int64 $values.thresholds.windowSeconds) (mul 4 $values.thresholds.intervalSeconds) }}
  {{- fail "prometheusRule.thresholds.windowSeconds must be at least 4 times intervalSeconds" }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
  {{- $scrapeMs := 0 }}
  {{- range regexFindAll `\d+\D+` .Values.serviceMonitor.interval -1 }}
    {{- $unit := get (dict "h" 3600000 "m" 60000 "s" 1000 "ms" 1) (regexFind `\D+` .) }}
    {{- $scrapeMs = add $scrapeMs (mul (atoi (regexFind `\d+` .)) $unit) }}
  {{- end }}
  {{- /* An alert ends on samples from confirmSeconds. A series lapses after 5 minutes, and one scrape may be late. */}}
  {{- $longest := min $values.thresholds.confirmSeconds (div $values.thresholds.windowSeconds 4) 120 }}
  {{- if gt $scrapeMs (mul $longest 1000) }}
    {{- fail (printf "serviceMonitor.interval is %s, but the alert rules need a scrape at least every %ds: set it to that. For up to 120s, raise prometheusRule.thresholds.confirmSeconds to the interval, and windowSeconds to 4 times it" .Values.serviceMonitor.interval $longest) }}
  {{- end }}
{{- end }}

{{- $replicaLabels := concat $file.replicaLabels $values.extraReplicaLabels | uniq }}
{{- $selector := trim $values.selector }}
{{- with $selector }}
  {{- $matcher := `[a-zA-Z_]\w*\s*(=|!=|=~|!~)\s*("(\\.|[^"\\])*"|'(\\.|[^'\\])*')` }}
  {{- if not (regexMatch (printf `^%s(\s*,\s*%s)*$` $matcher $matcher) .) }}
    {{- fail (printf `prometheusRule.selector: write matchers without braces, such as job="lag", env="prod"; got %s` .) }}
  {{- end }}
  {{- /* The selector is also applied to recorded series, which lack these labels. */}}
  {{- range regexFindAll $matcher . -1 }}
    {{- $label := regexFind `^\w+` . }}
    {{- if has $label (append $replicaLabels "shard") }}
      {{- fail (printf "prometheusRule.selector: %s differs between replicas; select by another label" $label) }}
    {{- else if and (eq $label "team") (regexMatch `(?i)\b(team[:=>]|include:)` (toYaml $.Values.config)) }}
      {{- fail "prometheusRule.selector: a team from config replaces the target's; select by another label" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (not $selector) .Values.serviceMonitor.enabled }}
  {{- $selector = printf "job=%q, namespace=%q" (include "lagexporter.fullname" .) .Release.Namespace }}
{{- end }}
{{- $settings := dict
  "twoWindowsSeconds" (mul 2 $values.thresholds.windowSeconds)
  "fourWindowsSeconds" (mul 4 $values.thresholds.windowSeconds)
  "include" (quote $values.groups.include)
  "exclude" (quote $values.groups.exclude)
  "selector" $selector
  "replicaLabels" (join ", " $replicaLabels)
  "alertLabels" (concat (list "alertname" "alertstate" "severity") (keys $values.alertLabels | sortAlpha) | uniq | join ", ")
}}
{{- range $name, $number := $values.thresholds }}{{ $_ := set $settings $name (int64 $number) }}{{ end }}

{{- $rules := list }}
{{- range $rule := $group.rules }}
  {{- if not $selector }}
    {{- $_ := set $rule "expr" ($rule.expr | replace "{<<selector>>}" "" | replace ", <<selector>>" "") }}
  {{- end }}
  {{- range $name, $value := $settings }}
    {{- $hole := printf "<<%s>>" $name }}
    {{- $text := toString $value }}
    {{- $_ := set $rule "expr" (replace $hole $text $rule.expr) }}
    {{- with $rule.for }}{{ $_ := set $rule "for" (replace $hole $text .) }}{{ end }}
    {{- with $rule.annotations }}{{ $_ := set . "description" (replace $hole $text .description) }}{{ end }}
  {{- end }}
  {{- if $rule.alert }}
    {{- $_ := mergeOverwrite $rule.labels $values.alertLabels }}
    {{- with get $values.severity $rule.alert }}{{ $_ := set $rule.labels "severity" . }}{{ end }}
    {{- if and $values.exporterUrl (hasKey $file.pages $rule.alert) }}
      {{- $link := print (regexReplaceAll "/+$" $values.exporterUrl "") (get $file.pages $rule.alert) }}
      {{- $_ := set $rule.annotations "page_url" $link }}
      {{- $_ := set $rule.annotations "description" (print $rule.annotations.description " " $link) }}
    {{- end }}
    {{- with $values.runbookUrl }}
      {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
    {{- end }}
  {{- end }}
  {{- if not (has $rule.alert $values.disabled) }}{{ $rules = append $rules $rule }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ $values.namespace | default .Release.Namespace | quote }}
  labels:
    {{- mergeOverwrite (include "lagexporter.labels" . | fromYaml) $values.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ $group.name }}
      interval: {{ $settings.intervalSeconds }}s
      rules:
        {{- toYaml $rules | nindent 8 }}
    {{- with $values.additionalRules }}
    {{- /* A group of their own, so that a slow one holds up none of ours. */}}
    - name: {{ $group.name }}-additional
      interval: {{ $settings.intervalSeconds }}s
      rules:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
