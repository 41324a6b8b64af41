"""Play scenes with real clients on the embedded Kafka, and record each group with `describe --watch --json`."""

import argparse
import gzip
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from confluent_kafka import TopicPartition

from benchmarks.record.scenes import FAULT, SCENES, WARM_UP, Member, Topic
from lagexporter.lab import Lab, clients
from lagexporter.lab.download import kafka_jars

HERE = Path(__file__).parent
RECORD = b"x" * 1000
KAFKA_DEFAULTS = {  # The lab shortens these.
    "group.initial.rebalance.delay.ms": 3000,
    "group.consumer.heartbeat.interval.ms": 5000,
    "group.share.heartbeat.interval.ms": 5000,
}
POLL_FIELDS = "up", "complete", "timestamp"
GROUP_FIELDS = "group", "type", "state", "members", "rebalances"
PARTITION_FIELDS = "topic", "partition", "current_offset", "log_start_offset", "log_end_offset", "owner"


class Stage:
    """Each scene's name is also that of its group."""

    def __init__(self, lab: Lab, groups: list[str]) -> None:
        self.lab = lab
        self.groups = groups
        self.topics = {name: topic for group in groups for name, topic in topics_of(group).items()}
        self.producer = clients.producer(lab.bootstrap, {"batch.size": 65536, "linger.ms": 50})
        self.over = Event()
        self.prepare()
        self.zero = time.time() + WARM_UP

    def prepare(self) -> None:
        folder, bootstrap = self.lab.folder, self.lab.bootstrap
        javac = ["javac", "--release", "17", "-cp", kafka_jars() / "*", "-d", folder, "Consumer.java"]
        subprocess.run(javac, cwd=HERE, check=True)
        subprocess.run(["go", "build", "-o", folder / "consumer", "."], cwd=HERE, check=True)
        for group in self.groups:
            for name, topic in topics_of(group).items():
                clients.create_topic(bootstrap, name, topic.partitions)
                if topic.committed:
                    clients.commit(bootstrap, group, name, dict.fromkeys(range(topic.partitions), 0))
                for partition in range(topic.partitions):
                    for _ in range(topic.backlog):
                        self.producer.produce(name, RECORD, partition=partition)
                self.producer.flush()

    def reach(self, moment: float) -> bool:
        """Wait for that second of the scene. False if the recording ended first."""
        return not self.over.wait(self.zero + moment - time.time())

    def produce(self) -> None:
        for second in range(-WARM_UP, sys.maxsize):
            if not self.reach(second):
                return
            for name, topic in self.topics.items():
                rate = topic.surge if topic.surge and second >= FAULT else topic.rate
                for _ in range(round(rate * random.uniform(0.5, 1.5))):
                    self.producer.produce(name, RECORD, partition=random.randrange(topic.partitions))
                if topic.poison and second == FAULT:
                    self.producer.produce(name, RECORD, key=b"poison", partition=1)
            self.producer.poll(0)

    def play(self, group: str, number: int, member: Member) -> None:
        back_off = 10
        self.reach(member.start)
        while not self.over.is_set():
            process = self.start(group, number, member)
            while process.poll() is None:
                if self.over.wait(1):
                    process.kill()
                    return
                if member.stop is not None and time.time() >= self.zero + member.stop:
                    process.terminate()
                    return
            print(f"{group}-{number} exited, and starts again in {back_off} s", file=sys.stderr)
            self.over.wait(back_off)
            back_off = min(2 * back_off, 300)

    def start(self, group: str, number: int, member: Member) -> subprocess.Popen:
        options = {
            "bootstrap": self.lab.bootstrap,
            "group": group,
            "id": f"{group}-{number}",
            "topics": ",".join(topics_of(group)),
            "client": member.client,
            "work": member.work,
            "fault": member.fault,
            "slow": member.slow,
            "at": self.zero + FAULT,
            **member.settings,
        }
        arguments = [f"{name}={value}" for name, value in options.items()]
        if member.client.startswith("java"):
            return self.lab.spawn("Consumer", *arguments, class_path=[self.lab.folder])
        if member.client in ("franz-go", "sarama"):
            return subprocess.Popen([self.lab.folder / "consumer", *arguments])
        return subprocess.Popen([sys.executable, HERE / "consumer.py", *arguments])

    def delete_old_records(self) -> None:
        for name, topic in self.topics.items():
            if topic.keep:
                ends = clients.log_ends(self.lab.bootstrap, name, topic.partitions)
                starts = [TopicPartition(name, n, max(0, end - topic.keep)) for n, end in enumerate(ends)]
                with clients.admin(self.lab.bootstrap) as admin:
                    for answer in admin.delete_records(starts).values():
                        answer.result()

    def record(self, folder: Path, seconds: float) -> None:
        self.reach(0)
        describe = "describe", "--watch", "--json", "--every=15s", f"--kafka.server={self.lab.bootstrap}"
        with ExitStack() as stack:
            files = {g: stack.enter_context(gzip.open(folder / f"{g}.jsonl.gz", "wt")) for g in self.groups}
            watch = subprocess.Popen([sys.executable, "-m", "lagexporter", *describe], stdout=subprocess.PIPE)
            stack.callback(watch.terminate)
            for number, line in enumerate(watch.stdout):
                poll = json.loads(line)
                for group, file in files.items():
                    print(json.dumps(cut_down(poll, group), separators=(",", ":")), file=file, flush=True)
                if time.time() >= self.zero + seconds:
                    return
                if number % 2:
                    self.delete_old_records()
        sys.exit("describe ended before the scenes did")


def topics_of(group: str) -> dict[str, Topic]:
    return {f"{group}-{number}": topic for number, topic in enumerate(SCENES[group].topics, 1)}


def cut_down(poll: dict, name: str) -> dict:
    """What was read from Kafka about one group, without anything that the exporter made of it."""
    groups = []
    for group in poll["groups"]:
        if group["group"] == name:
            # A share group's lag is the broker's own count, and does not follow from the offsets.
            fields = (*PARTITION_FIELDS, "lag") if group["type"] == "share" else PARTITION_FIELDS
            partitions = [{key: each[key] for key in fields} for each in group["partitions"]]
            groups.append({key: group[key] for key in GROUP_FIELDS} | {"partitions": partitions})
    return {key: poll[key] for key in POLL_FIELDS} | {"groups": groups}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.record", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write SCENE.jsonl.gz")
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"default: all of {', '.join(SCENES)}")
    parser.add_argument("--minutes", type=float, default=24, help="default: 24")
    options = parser.parse_args()
    if unknown := set(options.scenes) - set(SCENES):
        parser.error(f"no such scene: {', '.join(sorted(unknown))}")
    groups = options.scenes or list(SCENES)
    members = [(group, *each) for group in groups for each in enumerate(SCENES[group].members)]
    options.folder.mkdir(parents=True, exist_ok=True)

    with Lab(properties=KAFKA_DEFAULTS, heap="1g") as lab, ThreadPoolExecutor(len(members) + 1) as threads:
        stage = Stage(lab, groups)
        parts = [threads.submit(stage.produce), *(threads.submit(stage.play, *each) for each in members)]
        print(f"Recording starts in {WARM_UP} s, for {options.minutes:g} minutes", file=sys.stderr)
        try:
            stage.record(options.folder, 60 * options.minutes)
        finally:
            stage.over.set()
        for part in parts:
            part.result()


if __name__ == "__main__":
    main()
