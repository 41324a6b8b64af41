"""Stories, as `promtool test rules` files: what exporters report minute by minute, and what must fire when."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from json import dumps

import yaml

from deploy.prometheus.generate import PLAIN
from lagexporter import __version__
from tests.support.prometheus import promtool

STEP = 30  # seconds between scrapes, and between evaluations
FAILED, GONE, UNSCRAPED = "the poll failed", "there is no such target", "the scrape failed"
OF_THE_PROCESS = {
    "up",
    "process_start_time_seconds",
    "lagexporter_build_info",
    "lagexporter_config_last_reload_successful",
    "lagexporter_policy_file_valid",
}


@dataclass(frozen=True)
class Topic:
    """One group on one topic, in one poll. These are the series that --metrics.detail=topic leaves."""

    status: str = "caught_up"
    lag: float | None = 0
    commit: float | None = 1000
    age: float | None = 0
    uncertainty: float = 0
    retention: float | None = 7 * 86400
    unassigned: int | None = 0
    uncommitted: int = 0
    uncommitted_backlog: float = 0
    lost: int = 0
    overtaken: int = 0
    time_to_loss: float | None = None
    ahead: int = 0
    stuck: tuple = ()  # of (partition, offset, client, host)
    mirror: bool = False
    blocked: int | None = 0
    cause: str | None = None
    objective: float | None = None
    alerts: str | None = None
    labels: dict = field(default_factory=dict)
    group: str = "billing"
    topic: str = "orders"

    @property
    def owned(self):
        return self.unassigned == 0 or (
            self.unassigned is not None and self.unassigned + self.uncommitted < 6
        )

    @property
    def late(self):
        if None in (self.objective, self.age) or self.age <= self.objective < self.age + self.uncertainty:
            return None
        return int(self.age > self.objective)

    def samples(self, last_used):
        labels = {"consumergroup": self.group, "topic": self.topic, **self.labels}
        for name in ["status", "alerts", "cause"]:
            if word := getattr(self, name):
                yield f"kafka_consumergroup_{name}", labels | {name: word}, 1
        for name, value in [
            ("objective_seconds", self.objective),
            ("last_used_timestamp_seconds", last_used),
        ]:
            if value is not None:
                yield f"kafka_consumergroup_{name}", labels, value
        if self.mirror:
            whole = {"consumergroup": self.group, **self.labels}
            yield "kafka_consumergroup_info", whole | {"type": "mirror", "state": "Empty"}, 1
        if self.status == "unknown":
            return
        for partition, offset, client, host in self.stuck:
            place = {"partition": str(partition), "client_id": client, "host": host}
            yield "kafka_consumergroup_stuck_offset", labels | place, offset
        aged = self.age is not None
        gauges = {
            "late": self.late,
            "blocked_offsets": self.blocked,
            "lag_sum": self.lag,
            "current_offset_sum": self.commit,
            "lag_seconds": self.age,
            "lag_uncertainty_seconds": self.uncertainty if aged else None,
            "retention_seconds": self.retention if aged else None,
            "retention_left_seconds": self.retention - self.age if aged and self.retention else None,
            "unassigned_partitions": self.unassigned,
            "uncommitted_partitions": self.uncommitted,
            "uncommitted_backlog": self.uncommitted_backlog,
            "lost_offsets": self.lost,
            "overtaken_total": self.overtaken,
            "time_to_loss_seconds": self.time_to_loss,
            "ahead_offsets": self.ahead,
        }
        for name, value in gauges.items():
            if value is not None:
                yield f"kafka_consumergroup_{name}", labels, value


@dataclass
class Exporter:
    """`poll(minute)` gives a Topic, a list of them, FAILED, GONE or UNSCRAPED."""

    poll: object
    instance: str = "a"
    labels: dict = field(default_factory=dict)
    kafka_labels: dict = field(default_factory=dict)
    partitions: object = lambda _: 6  # of the topic, by minute; None if another shard has it
    polled_at: object = None
    used_at: float | None = None  # the minute, below 0, at which it last saw the groups in use
    alone: bool = False  # Otherwise the cluster also has an idle group.
    denied: object = lambda _: 0
    reloaded: object = lambda _: True
    policy_files: object = lambda _: {}
    version: str = __version__
    cluster_id: str = "one"
    name: str | None = None  # --kafka.name

    def samples(self, minute, memory):
        poll = self.poll(minute)
        if poll in (GONE, UNSCRAPED):
            memory.clear()  # It may be a restart.
            memory["started"] = minute
        if poll == GONE:
            return
        yield "up", {}, int(poll != UNSCRAPED)
        if poll == UNSCRAPED:
            return
        topics = [] if poll == FAILED else [poll] if isinstance(poll, Topic) else poll
        whole = poll != FAILED and all(each.status != "unknown" for each in topics)
        yield "lagexporter_up", {}, int(poll != FAILED)
        yield "lagexporter_poll_complete", {}, int(whole)
        yield "process_start_time_seconds", {}, 60 * memory.get("started", -600)
        yield "lagexporter_build_info", {"version": self.version, "python_version": "3.13.1"}, 1
        yield "lagexporter_config_last_reload_successful", {}, int(self.reloaded(minute))
        for file, valid in self.policy_files(minute).items():
            yield "lagexporter_policy_file_valid", {"file": file}, int(valid)
        if poll == FAILED:
            return
        yield "lagexporter_cluster_info", {"cluster_id": self.cluster_id}, 1
        yield "lagexporter_groups", {"result": "denied"}, self.denied(minute)
        if not self.alone:
            yield (
                "kafka_consumergroup_status",
                {"consumergroup": "idle", "topic": "orders", "status": "caught_up"},
                1,
            )
        yield "lagexporter_last_success_timestamp_seconds", {}, 60 * (self.polled_at or float)(minute)
        if self.partitions:
            yield "kafka_topic_partitions", {"topic": "orders", **self.kafka_labels}, self.partitions(minute)
        for topic in topics:
            commit, used_at = memory.get((topic.group, topic.topic), (topic.commit, self.used_at))
            if topic.status != "unknown":
                commit, used_at = topic.commit, minute if topic.owned or topic.commit != commit else used_at
            memory[topic.group, topic.topic] = commit, used_at
            for name, labels, value in topic.samples(used_at and 60 * used_at):
                yield name, labels | self.kafka_labels, value

    def series(self, minutes):
        found, memory = defaultdict(dict), {}
        steps = range(minutes * 60 // STEP + 1)
        target = {"job": "lagexporter", "instance": self.instance, "pod": self.instance, **self.labels}
        for step in steps:
            for name, labels, value in self.samples(step * STEP / 60, memory):
                if self.name and name not in OF_THE_PROCESS:
                    labels = labels | {"kafka_cluster": self.name}  # noqa: PLW2901
                scraped = {f"exported_{key}" if key in target else key: text for key, text in labels.items()}
                found[name + _braces(target | scraped)][step] = value
        for name, values in found.items():
            # As a scrape does, mark the first absence.
            texts = [str(values.get(step, "stale" if step - 1 in values else "_")) for step in steps]
            yield {"series": name, "values": " ".join(texts).replace("inf", "Inf")}


@dataclass
class Fires:
    """Not before minute `after`, and without a break from `by` to `until`; no more from `over`."""

    name: str
    after: float
    by: float
    until: float | None = None
    over: float | None = None
    labels: dict = field(default_factory=dict)

    def alert(self):
        subject = {"consumergroup": "billing", "topic": "orders"} if "Exporter" not in self.name else {}
        labels = {"alertname": f"Kafka{self.name}", "job": "lagexporter", **subject, **self.labels}
        return {name: value for name, value in labels.items() if value}


def during(start, end, what, otherwise):
    """A poll function that is `what` (a function or a constant) from minute `start` until before `end`."""

    def poll(minute):
        chosen = what if start <= minute < end else otherwise
        return chosen(minute) if callable(chosen) else chosen

    return poll


def altered(poll, **changes):
    return lambda minute: replace(poll(minute), **changes)


def restarted(poll, at, *, new_pod=True):
    """Exporters for a restart: two minutes of nothing, then a process that has no history."""

    def afresh(minute):
        topic = poll(minute)
        if not isinstance(topic, Topic):
            return topic
        if minute < at + 7 and topic.status in (
            "stalled",
            "stopped",
            "falling_behind",
            "catching_up",
            "steady",
        ):
            topic = replace(topic, status="warming_up", cause=None)
        if minute < at + 2.5 and topic.blocked:
            topic = replace(topic, blocked=0)
        if minute < at + 4 and topic.age:
            topic = replace(topic, age=0, uncertainty=math.inf)
        if minute < at + 9 and topic.time_to_loss:
            topic = replace(topic, time_to_loss=None)
        return topic

    if not new_pod:
        return [Exporter(during(0, at, poll, during(at, at + 2, UNSCRAPED, afresh)))]
    return [Exporter(during(0, at, poll, GONE)), Exporter(during(0, at + 2, GONE, afresh), "b")]


def tell(folder, exporters, *expected, minutes=45, rules=None, also=(), history=()):
    """Assert that these alerts fire as they say, with exactly these labels, and that no other ever does."""

    def firings(start, end, labels=None):
        # A little off the grid, since Prometheus 2 and 3 differ on whether a range includes its start.
        firing = "ALERTS" + _braces({"alertstate": "firing", **(labels or {})})
        counted = f"count_over_time({firing}[{round((end - start) * 60) + 10}s])"
        return {
            "expr": f"sum without (alertstate, severity) ({counted})",
            "eval_time": f"{round(end * 60) + 5}s",
        }

    ever = 'group without (alertstate, severity) (last_over_time(ALERTS{alertstate="firing"}[7d]))'
    checks = [
        {
            "expr": ever,
            "eval_time": f"{minutes}m",
            "exp_samples": [{"labels": _braces(each.alert()), "value": 1} for each in expected],
        }
    ]
    for each in expected:
        until = each.until or minutes
        unbroken = {"labels": _braces(each.alert()), "value": (until - each.by) * 60 / STEP + 1}
        checks.append(firings(each.by, until, each.alert()) | {"exp_samples": [unbroken]})
        checks.append(firings(0, each.after - STEP / 60, each.alert()) | {"exp_samples": []})
        if each.over:
            checks.append(firings(each.over, minutes, each.alert()) | {"exp_samples": []})

    (folder / "rules.yml").write_text(rules or PLAIN.read_text())
    story = {
        "interval": f"{STEP}s",
        "input_series": [series for exporter in exporters for series in exporter.series(minutes)]
        + list(history),
        "promql_expr_test": checks + [each for each in also if "expr" in each],
        "alert_rule_test": [each for each in also if "alertname" in each],
    }
    file = folder / "story.yml"
    file.write_text(
        yaml.safe_dump({"rule_files": ["rules.yml"], "evaluation_interval": f"{STEP}s", "tests": [story]})
    )
    result = promtool("test", "rules", file)
    assert result.returncode == 0, result.stdout


def _braces(labels):
    return "{" + ", ".join(f"{name}={dumps(value)}" for name, value in labels.items()) + "}"
