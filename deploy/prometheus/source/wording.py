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
# They leave out `team`, which on the exporter's series may be the scrape target's.
_MATCHERS = (
    '{{ $m := "" }}{{ range $k, $v := $labels }}{{ if match `^[a-zA-Z]\\w*$` $k | and (ne $k "team") }}'
    '{{ $m = printf "%s%s=%q," $m $k $v }}{{ end }}{{ end }}'
)
_COUNT = '{{ printf "%.0f" .Value }}'
_DURATION = "{{ humanizeDuration .Value }}"


def _gauge(name: str, matchers: str = "") -> str:
    return f"kafka_consumergroup_{name}{{{matchers}%[1]s}}"


def _query(expr: str) -> str:
    if expr.count("%[1]s") == 1:
        expr = expr.replace("%[1]s", "%s")
    return f'query (printf "{expr}" $m)'


def _each(expr: str, sentence: str) -> str:
    """Left out if the last poll did not give it."""
    return f"{{{{ range {_query(expr)} }}}} {sentence}{{{{ end }}}}"


def _figure(name: str, sentence: str) -> str:
    return _each(f"max({_gauge(name)})", sentence)


OBJECTIVE = _figure("objective_seconds", f"Objective: {_DURATION}.")
UNCOMMITTED = _figure("uncommitted_backlog", f"Records without a commit: {_COUNT}.")
BLOCKED = _figure("blocked_offsets", f"Offsets held back: {_COUNT}.")
TIME_LEFT = _each(
    f"min({_gauge('time_to_loss_seconds')}) or clamp_min(min({_gauge('retention_left_seconds')}), 0)",
    f"Time left: {_DURATION}.",
)
LOST = _each(f"max({_gauge('lost_offsets')}) > 0", f"Offsets deleted unread: {_COUNT}.") + _each(
    f"max({_gauge('overtaken_total')}) > 0", f"Polls that saw a loss: {_COUNT}."
)
BACKLOG = _figure("lag_sum", f"Lag: {_COUNT}.") + _figure("lag_seconds", f"Age: at least {_DURATION}.")
# Replicas may disagree. In this order `unclear` comes last.
CAUSE = (
    f"{{{{ with {_query(_gauge('cause'))} }}}}"
    ' Cause: {{ sortByLabel "cause" . | first | label "cause" }}.{{ end }}'
)

# Where the scrape target has a `host`, Prometheus has renamed the client's.
_PLACES = f"max by (partition, client_id, host, exported_host) ({_gauge('stuck_offset')})"
STUCK_PARTITIONS = (
    f'{{{{ range {_query(_PLACES)} | sortByLabel "partition" }}}}'
    f" Partition {{{{ .Labels.partition }}}} stands at offset {_COUNT}"
    '{{ with .Labels }}{{ if or .client_id .exported_host }}, owned by {{ printf "%q" .client_id }}'
    " at {{ or .exported_host .host }}{{ end }}{{ end }}.{{ end }}"
)
_HOW_TO_DELETE = (
    "If the topic was dropped on purpose, delete the group's offsets for it"
    " with kafka-consumer-groups.sh --delete-offsets."
)
DROPPED = f" {_HOW_TO_DELETE}"
IF_DROPPED = _each("max(" + _gauge("cause", "cause='left_topic',") + ")", _HOW_TO_DELETE)
IF_MIRROR = _each(
    f"max({_gauge('status')} and ignoring (status, topic, state, type) kafka_consumergroup_info{{type='mirror'}})",
    "This is a mirror: see whether MirrorMaker runs, has a failed task, or cannot write to the target.",
)


def description(finding: str, details: tuple[str, ...]) -> str:
    return f"{SUBJECT} {finding}{_MATCHERS * bool(details)}{''.join(details)}"
