"""Bad files, changes that take a restart, and SIGHUP at a bad time. The daemon's broker is a closed port."""

import base64
import signal
import socket
import subprocess
from pathlib import Path

import bcrypt
import pytest

from lagexporter.lab.ports import HOST, free_port
from tests.support.exporter import COMMAND, call, environment
from tests.support.reloading import GOOD, post_reload, reload_to, write
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SECRET = "MARKED-secret"


@pytest.fixture
def nowhere():
    return f"--kafka.server={HOST}:{free_port()}", "--kafka.timeout=200ms"


def window(daemon):
    return daemon.get("/api/v1/status").json()["status_window_seconds"]


def test_a_bad_file_changes_nothing_and_says_why(exporter, nowhere, tmp_path):
    good = "poll.interval: 1h\nstatus.window: 120s\n"
    file = write(tmp_path / "settings.yaml", good)
    daemon = exporter(*nowhere, "--config.file", file, "--web.enable-lifecycle", interval=None)
    assert daemon.scrape().value(GOOD) == 1
    reasons = {
        "": "is empty",
        good[:-3]: "is cut off",
        f"status.window: 9s\nsasl: {{password: '{SECRET}": "is not valid YAML",
        "status.window: 9s\ngroup.exlude: x\n": "group.exlude: no such setting",
        f"status.window: 9s\nkafka.property: {{no.such: {SECRET}}}\n": "no.such is not a property",
    }

    for text, reason in reasons.items():
        write(file, text)
        response = post_reload(daemon)

        assert (response.status, reason in response.text) == (500, True), response.text
        assert SECRET not in response.text
        assert (daemon.scrape().value(GOOD), window(daemon)) == (0, 120)
        assert daemon.get("/api/v1/status").json()["reload_failed"] is True
        until(lambda reason=reason: reason in daemon.log())

    write(file, good)
    daemon.scrape_until(lambda scrape: scrape.value(GOOD) == 1)
    assert SECRET not in daemon.log()


def test_a_secret_that_is_mounted_later_than_the_settings_is_waited_for(exporter, nowhere, tmp_path):
    file, secret = write(tmp_path / "settings.yaml", "{}"), tmp_path / "password"
    daemon = exporter(*nowhere, "--config.file", file, interval="1h")
    login = {"enabled": True, "mechanism": "plain", "username": "u", "password-file": str(secret)}

    write(file, {"sasl": login, "status.window": 9})
    daemon.scrape_until(lambda scrape: scrape.value(GOOD) == 0)
    assert window(daemon) == 300
    secret.write_text(SECRET)

    daemon.scrape_until(lambda scrape: scrape.value(GOOD) == 1)
    assert window(daemon) == 9
    assert daemon.log().count("cannot reload") == 1


def test_what_takes_a_restart_is_named_and_the_rest_applies(exporter, nowhere, tmp_path):
    login = {"enabled": True, "mechanism": "plain", "username": "u", "password": SECRET}
    file = write(tmp_path / "settings.yaml", {"sasl": login, "tls.enabled": True})
    daemon = exporter(*nowhere, "--config.file", file, "--web.enable-lifecycle", interval="1h")
    fixed = {"web.telemetry-path": "/other", "shard.count": 2}

    reload_to(daemon, file, fixed | {"sasl": login | {"password": f"{SECRET}-2"}, "status.window": 9})

    (line,) = until(lambda: [line for line in daemon.log().splitlines() if "a restart is needed" in line])
    assert "shard.count, web.telemetry-path, sasl.password, tls.enabled (going on without TLS)" in line
    until(lambda: "changed=status.window\n" in daemon.log())
    assert SECRET not in daemon.log()
    assert (daemon.scrape().value(GOOD), window(daemon)) == (1, 9)
    assert daemon.get("/api/v1/status").json()["shard"]["count"] == 1


def test_the_route_is_off_by_default_and_sighup_needs_no_file(exporter, nowhere):
    daemon = exporter(*nowhere, interval="1h")

    daemon.process.send_signal(signal.SIGHUP)

    until(lambda: "nothing to reload: there is no --config.file" in daemon.log())
    assert post_reload(daemon).status == 403
    assert daemon.scrape().value(GOOD) == 1


def test_the_route_takes_a_post_with_the_password_and_sighup_reloads(exporter, nowhere, tmp_path):
    users = {"basic_auth_users": {"ops": bcrypt.hashpw(b"pw", bcrypt.gensalt(4)).decode()}}
    file = write(tmp_path / "settings.yaml", (Path(__file__).parents[1] / "settings/reload.yaml").read_text())
    web = "--web.config.file", write(tmp_path / "web.yaml", users)
    daemon = exporter(*nowhere, "--config.file", file, *web, interval="1h")
    login = {"Authorization": "Basic " + base64.b64encode(b"ops:pw").decode()}

    daemon.process.send_signal(signal.SIGHUP)

    until(lambda: "changed=nothing" in daemon.log())
    assert post_reload(daemon).status == 401
    assert post_reload(daemon, "GET", login).status == 405
    assert post_reload(daemon, "POST", login).status == 200


def holds_sighup(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    masks = dict(line.split(":\t", 1) for line in lines if line.startswith("Sig"))
    return (int(masks["SigBlk"], 16) | int(masks["SigCgt"], 16)) & 1 << signal.SIGHUP - 1


def start(log, *args):
    with log.open("w") as output:
        return subprocess.Popen([*COMMAND, *args], env=environment(), stdout=output, stderr=output)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")
def test_no_sighup_from_the_first_import_to_the_exit_kills_the_daemon(nowhere, tmp_path):
    log = tmp_path / "log"
    process = start(log, *nowhere, f"--web.listen-address={HOST}:{free_port()}")

    def after_a_hangup(condition):
        process.send_signal(signal.SIGHUP)
        return condition() or process.poll() is not None

    try:
        until(lambda: holds_sighup(process), every=0.002)
        assert "pydantic_core" not in Path(f"/proc/{process.pid}/maps").read_text()
        until(lambda: after_a_hangup(lambda: "listening" in log.read_text()), every=0.01)
        process.terminate()
        until(lambda: after_a_hangup(lambda: False), every=0.002)
    finally:
        process.kill()

    assert process.wait() == 0, log.read_text()


def test_sighup_still_ends_a_command(nowhere, tmp_path):
    log = tmp_path / "log"
    process = start(log, "wait", "billing", "--timeout=80s", *nowhere)
    try:
        until(lambda: "Waiting" in log.read_text())
        process.send_signal(signal.SIGHUP)

        assert process.wait(60) == -signal.SIGHUP
    finally:
        process.kill()


def test_an_offline_check_contacts_nobody(tmp_path):
    with socket.create_server((HOST, 0)) as listener:
        address = f"{HOST}:{listener.getsockname()[1]}"
        login = {"enabled": True, "mechanism": "oauthbearer", "username": "u", "password": SECRET}
        ours = {"name": "ours", "sasl": login | {"oauthbearer-token-url": f"http://{address}/token"}}
        oidc = {
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.config": "scope=kafka",  # With this, librdkafka gets the token itself.
            "sasl.oauthbearer.client.id": "u",
            "sasl.oauthbearer.client.secret": SECRET,
            "sasl.oauthbearer.token.endpoint.url": f"http://{address}/token",
        }
        clusters = [{"name": "librdkafka's", "kafka.property": oidc}, ours, {"name": "plain"}]
        settings = {
            "clusters": [cluster | {"kafka.server": address} for cluster in clusters],
            "web.config.file": str(write(tmp_path / "web.yaml", "{}")),
        }

        result = call("check", "--offline", "--config.file", write(tmp_path / "settings.yaml", settings))

        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("ok       settings") == 3
    assert "warning  settings  --web.config.file sets neither TLS nor users" in result.stdout


def test_an_offline_check_finds_what_only_the_client_refuses(nowhere):
    result = call("check", "--offline", *nowhere, "--kafka.property=socket.timeout.ms=soon")

    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert "socket.timeout.ms" in result.stderr
