"""The text of a consumer alert, in Prometheus's template language.

Figures and the cause are looked up when the text is made. As labels, each change of theirs would be a new alert.
"""

SUBJECT = (
    'Group {{ printf "%q" $labels.consumergroup }}{{ with $labels.team }} of team {{ . }}{{ end }}'
    " on topic {{ $labels.topic }}{{ with $labels.kafka_cluster }} in {{ . }}{{ end }}"
)
PAGE = (
    "/?{{ with $labels.kafka_cluster }}cluster={{ urlquery . }}&{{ end }}"
    "group={{ urlquery $labels.consumergroup }}"
)

# $m becomes matchers for the alert's own labels. PromQL reads Go's quoting, so a name stays text.
_MATCHERS = (
    '{{ $m := "" }}{{ range $k, $v := $labels }}{{ if match `^[a-zA-Z]\\w*$` $k }}'
    '{{ $m = printf "%s%s=%q," $m $k $v }}{{ end }}{{ end }}'
)
_COUNT = '{{ printf "%.0f" .Value }}'
_DURATION = "{{ humanizeDuration .Value }}"


def _figure(gauge: str, sentence: str, condition: str = "") -> str:
    """Left out if the last poll did not give it."""
    query = f"max(kafka_consumergroup_{gauge}{{%s}}){condition}"
    return f'{{{{ range query (printf "{query}" $m) }}}} {sentence}{{{{ end }}}}'


OBJECTIVE = _figure("objective_seconds", f"Objective: {_DURATION}.")
UNCOMMITTED = _figure("uncommitted_backlog", f"Records without a commit: {_COUNT}.")
BLOCKED = _figure("blocked_offsets", f"Offsets held back: {_COUNT}.")
RETENTION = _figure("retention_seconds", f"Retention: {_DURATION}.")
LOST = _figure("lost_offsets", f"Offsets deleted unread: {_COUNT}.", " > 0")
_LAG = _figure("lag_sum", f"Lag: {_COUNT}.")
_AGE = _figure("lag_seconds", f"Age: at least {_DURATION}.")
# Replicas may disagree. In this order `unclear` comes last.
_CAUSE = (
    '{{ with query (printf "kafka_consumergroup_cause{%s}" $m) }}'
    ' Cause: {{ sortByLabel "cause" . | first | label "cause" }}.{{ end }}'
)


def description(finding: str, figures: tuple[str, ...]) -> str:
    return f"{SUBJECT} {finding}{_MATCHERS}{_LAG}{_AGE}{''.join(figures)}{_CAUSE}"
