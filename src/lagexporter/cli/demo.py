"""`lagexporter demo`: an embedded Kafka with groups worth looking at, and the exporter on it."""

import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from typing import TypeVar

from pydantic import BaseModel

from lagexporter.cli import describe, exits
from lagexporter.cli.serve import serve
from lagexporter.lab import Lab, LabError
from lagexporter.lab.scenes import set_up_labs
from lagexporter.lab.traffic import live_traffic
from lagexporter.model.connection import join_address
from lagexporter.settings import Settings, SettingsError
from lagexporter.settings.addresses import listen_address
from lagexporter.settings.policies import read_policies
from lagexporter.text import exact_duration
from lagexporter.web.listen import open_port
from lagexporter.web.policy import read_policy

_Section = TypeVar("_Section", bound=BaseModel)
_POLICIES = [
    {"group": "^payments-", "objective": "10s", "labels": {"tier": "gold"}},
    {"group": "^(?P<team>[a-z]+)"},
]


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The demo's own defaults are --web.listen-address=127.0.0.1:9308, --poll.interval=2s and\n"
        "--status.window=30s. It ignores the settings for connecting to Kafka."
    )


def run(_: Namespace, settings: Settings) -> int:
    lab = Lab()
    settings = _for_demo(settings, lab.bootstrap)
    _check_port(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it unwinds like Ctrl-C
    try:
        lab.prepare()
        print("Starting Apache Kafka...", file=sys.stderr, flush=True)
        with lab:
            set_up_labs(lab.bootstrap)
            with live_traffic(lab.bootstrap) as stories:
                _print_table(settings)
                serve(settings, on_ready=lambda urls: _print_guide(urls[0], lab.bootstrap, stories, settings))
                for number in signal.SIGINT, signal.SIGTERM:  # a second one has nothing left to stop
                    signal.signal(number, signal.SIG_IGN)
    except LabError as error:
        print(f"lagexporter: {error}", file=sys.stderr)
        return exits.USAGE
    except KeyboardInterrupt:
        pass
    return exits.DONE


def _for_demo(settings: Settings, bootstrap: str) -> Settings:
    if settings.kafka.server or settings.clusters:
        raise SettingsError(
            "demo starts a Kafka of its own: leave out --kafka.server and `clusters`, "
            "or leave out `demo` to watch your cluster"
        )
    web = _with_defaults(settings.web, listen_address="127.0.0.1:9308")
    host, port = listen_address(web.listen_address)
    return settings.model_copy(
        update={
            "kafka": settings.kafka.model_copy(
                update={"server": [bootstrap], "config_file": None, "property": {}}
            ),
            "sasl": type(settings.sasl)(),
            "tls": type(settings.tls)(),
            "web": web.model_copy(update={"listen_address": join_address(host or "127.0.0.1", port)}),
            # Short enough that every status shows within a minute.
            "poll": _with_defaults(settings.poll, interval=2.0),
            "policies": settings.policies or read_policies(_POLICIES, ""),
            "status": _with_defaults(settings.status, window=30.0),
        }
    )


def _with_defaults(section: _Section, **defaults: object) -> _Section:
    return section.model_copy(update={k: v for k, v in defaults.items() if k not in section.model_fields_set})


def _check_port(settings: Settings) -> None:
    """Fail now, rather than after a download and Kafka's start."""
    read_policy(settings)
    open_port(settings.web.listen_address).close()


def _print_table(settings: Settings) -> None:
    parser = ArgumentParser()
    describe.add_arguments(parser)
    describe.run(parser.parse_args([], Namespace(cluster=None)), settings)


def _print_guide(url: str, bootstrap: str, stories: dict[str, str], settings: Settings) -> None:
    program = "uv run lagexporter" if "UV" in os.environ else "lagexporter"  # `uv run` sets it
    live = "\n".join(f"  {group:<18}{story}" for group, story in stories.items())
    print(
        f"""
These consumers are live. Their statuses settle within {exact_duration(settings.status.window)}.
{live}

Kafka        {bootstrap}
Status page  {url}/
Metrics      {url}{settings.web.telemetry_path}

Try, in another terminal:
  curl -s {url}{settings.web.telemetry_path} | grep ^kafka_consumergroup_total_lag
  {program} explain analytics --exporter={url}
  {program} describe --watch --kafka.server={bootstrap}
  {program} wait payments-healthy --kafka.server={bootstrap}

Ctrl-C stops all of it and deletes Kafka's data.""",
        flush=True,
    )
