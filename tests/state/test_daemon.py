"""The real daemon, restarted beside a real Kafka."""

import re

import bcrypt
import pytest

from tests.support import kafka
from tests.support.waiting import until

RESTORED, STALLED = "lagexporter_state_restored", "kafka_consumergroup_stalled_seconds"


@pytest.fixture
def stopped(lab):
    """A group that is three records behind and does not move, and the flags to watch it."""
    group, topic = kafka.unique("group"), kafka.create_topic(lab, ends=[5])
    kafka.commit(lab, group, topic, 2)
    filters = f"--group.filter={group}", f"--topic.filter={topic}"
    return group, topic, [f"--kafka.server={lab.bootstrap}", *filters, "--status.window=3s"]


def is_stopped(scrape):
    return scrape.value("kafka_consumergroup_status", status="stopped")


def first_poll(exporter, *flags):
    daemon = exporter(*flags, "--poll.interval=1h")
    return daemon, daemon.scrape_until(lambda scrape: scrape.polls)


def test_from_a_peer_then_from_a_file_and_not_for_a_new_topic(lab, exporter, stopped, tmp_path):
    (group, topic, flags), file = stopped, f"--state.file={tmp_path / 'state.json'}"
    first = exporter(*flags, env={"PYTHONPROFILEIMPORTTIME": 1})
    before, changes = first.scrape_until(is_stopped), first.get("/api/v1/changes").json()["changes"]
    assert (before.value(RESTORED), changes[0]["status"]) == (0, "stopped")
    assert "lagexporter.service.poller" in first.log()
    assert not re.search(r"lagexporter\.state|exporter_client", first.log())

    for source in [file, f"--state.from={first.url}"], [file]:
        daemon, scrape = first_poll(exporter, *flags, *source)
        assert (scrape.value(RESTORED), is_stopped(scrape)) == (1, 1)
        assert scrape.value(STALLED) > before.value(STALLED)
        assert daemon.get("/api/v1/changes").json()["changes"] == changes
        assert (first.stop(), daemon.stop()) == (0, 0)
        assert "group in trouble" not in daemon.log()
        before = scrape

    kafka.delete_topic(lab, topic)
    kafka.create_topic(lab, topic, ends=[5])
    kafka.commit(lab, group, topic, 2)
    _, scrape = first_poll(exporter, *flags, file)
    assert (scrape.value(RESTORED), scrape.value(STALLED), is_stopped(scrape)) == (1, 0, None)


def test_from_a_port_with_a_password_and_client_certificates(exporter, stopped, pki, tmp_path):
    *_, flags = stopped
    hashed = bcrypt.hashpw(b"hunter2", bcrypt.gensalt(4)).decode()
    (web := tmp_path / "web.yaml").write_text(f"basic_auth_users: {{lag: {hashed}}}")
    first = exporter(
        *(*flags, f"--web.config.file={web}", "--server.tls.enabled", "--server.tls.mutual-auth-enabled"),
        *(f"--server.tls.cert-file={pki.server.cert_file}", f"--server.tls.key-file={pki.server.key_file}"),
        f"--server.tls.ca-file={pki.root.cert_file}",
    )
    until(lambda: "group in trouble" in first.log())

    daemon, scrape = first_poll(
        exporter,
        *(*flags, f"--state.from={first.url.replace('http://', 'https://lag:hunter2@')}"),
        *(f"--state.tls.cert-file={pki.client.cert_file}", f"--state.tls.key-file={pki.client.key_file}"),
        f"--state.tls.ca-file={pki.root.cert_file}",
    )
    assert is_stopped(scrape)
    assert "hunter2" not in daemon.log()
