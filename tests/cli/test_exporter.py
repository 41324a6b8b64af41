"""`describe --exporter`, and how it and `explain` reach a daemon."""

import json
import re
import signal
import subprocess

import aiohttp
import bcrypt
import pytest
from aiohttp import web

from lagexporter.lab.ports import free_port
from lagexporter.model.selection import Shard
from tests.support.exporter import COMMAND, call, environment, run
from tests.support.staged import START, group, mixed_polls, serving, topic
from tests.support.tools import ROOT
from tests.support.waiting import until

PASSWORD = "s3cret/@"
ENCODED = "s3cret%2F%40"
RELEASED = set((ROOT / "tests/release/0.1.0.txt").read_text().splitlines())


@pytest.fixture
def mixed(stage):
    staged = stage(poll={"interval": "1h"})  # so that its poll does not expire
    mixed_polls(staged)
    return staged


def one_line(ended, code):
    assert (ended.returncode, ended.stdout) == (code, ""), ended.stderr
    (line,) = ended.stderr.splitlines()
    assert "s3cret" not in line
    return line


def test_the_table_and_the_json_are_those_of_a_read_of_kafka(exporter, billing):
    daemon = exporter(*billing.flags)
    daemon.next_poll()
    asked = f"--exporter={daemon.url}"

    table, own_table = call("describe", asked), call("describe", *billing.flags)
    assert (table.returncode, table.stdout, table.stderr) == (0, own_table.stdout, "")
    assert "Total lag: 3" in table.stdout

    ended = call("describe", billing.group, billing.group + "x", "--json", asked)
    document, own = json.loads(ended.stdout), json.loads(call("describe", "--json", *billing.flags).stdout)
    assert (ended.returncode, document["missing"]) == (1, [billing.group + "x"])
    assert ended.stderr.endswith(f"Did you mean '{billing.group}'?\n")
    assert set(document) == {*own, "shard"}
    assert list(document["groups"][0]) == list(own["groups"][0])


def test_any_name_reaches_the_daemon_and_stays_text(exporter, odd):
    daemon = exporter(*odd.flags)
    daemon.next_poll()

    ended = call("describe", "--exporter", daemon.url.removeprefix("http://"))

    lags = [int(lag) for lag in re.findall(r"^Total lag: (\d+)$", ended.stdout, re.M)]
    assert lags == [odd.lags[name] for name in sorted(odd.lags)]
    assert "two\\nlines" in ended.stdout


def test_wide_shows_what_only_the_daemon_knows_and_a_partial_poll_is_exit_code_3(mixed):
    ended = call("describe", "parked", "secret", "absent", "--wide", "--exporter", mixed.url)

    assert " stopped " in ended.stdout
    assert "Cause on orders: no members." in ended.stdout
    assert "Consumer group 'secret' could not be read: denied." in ended.stdout
    assert (ended.returncode, ended.stderr) == (3, "The exporter could not read all: broker 2 is silent\n")


def test_a_daemon_without_a_poll_cannot_tell(stage):
    line = one_line(call("describe", "--exporter", stage().url), 3)
    assert line == "The exporter cannot tell: the first poll has not ended yet"


def test_watch_follows_the_daemon_until_ctrl_c(stage):
    staged = stage(poll={"interval": "1h"})
    command = [*COMMAND, "describe", "g", "--watch", "--json", "--every=100ms", "--exporter", staged.url]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as watching:
        try:
            reads = map(json.loads, watching.stdout)
            assert next(reads)["up"] is False
            staged.poll(START, [topic("t", [5])], [group("g", t=[2])])
            assert next(read for read in reads if read["up"])["groups"][0]["total_lag"] == 3
            watching.send_signal(signal.SIGINT)
            watching.communicate()
        finally:
            watching.kill()
    assert watching.returncode == 0


def test_a_group_of_another_shard_is_not_called_missing(stage):
    staged = stage(shard={"index": 0, "count": 2}, poll={"interval": "1h"})
    ours, theirs = (next(name for name in "abcdefgh" if Shard(index, 2).owns(name)) for index in (0, 1))
    staged.poll(START, [topic("t", [5])], [group(ours, t=[2])])

    assert "belongs to shard 1" in one_line(call("describe", theirs, "--exporter", staged.url), 3)
    listed = call("describe", "--exporter", staged.url)
    assert (listed.returncode, listed.stderr) == (
        0,
        "This replica is shard 0 of 2, and has only its own groups.\n",
    )


def test_cluster_picks_one_of_the_daemons(exporter, lab, billing, tmp_path):
    down = f"127.0.0.1:{free_port()}"
    settings = tmp_path / "settings.yaml"
    clusters = [
        {"name": "east", "kafka": {"server": lab.bootstrap}},
        {"name": "west", "kafka": {"server": down}},
    ]
    settings.write_text(json.dumps({"clusters": clusters, "group": {"filter": billing.group}}))
    daemon = exporter("--config.file", settings)
    daemon.scrape_until(lambda scrape: scrape.find("kafka_consumergroup_total_lag"))

    assert "Total lag: 3" in call("describe", "--exporter", daemon.url, "--cluster=east").stdout
    assert re.search(
        "--cluster: .* one of: east, west$", one_line(call("describe", "--exporter", daemon.url), 2)
    )


def test_tls_a_client_certificate_and_a_password(exporter, billing, pki, tmp_path):
    tls = {
        "cert_file": str(pki.server.cert_file),
        "key_file": str(pki.server.key_file),
        "client_auth_type": "RequireAndVerifyClientCert",
        "client_ca_file": str(pki.root.cert_file),
    }
    users = {"ann": bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}
    (tmp_path / "web.yml").write_text(json.dumps({"tls_server_config": tls, "basic_auth_users": users}))
    address = f"127.0.0.1:{exporter(*billing.flags, '--web.config.file', tmp_path / 'web.yml').port}"
    root = f"--tls.ca-file={pki.root.cert_file}"
    trusted = root, f"--tls.cert-file={pki.client.cert_file}", f"--tls.key-file={pki.client.key_file}"

    def ask(start, *flags, **variables):
        return run("describe", f"--exporter={start}{address}", *flags, env={"HOME": tmp_path} | variables)

    login = f"https://ann:{ENCODED}@"
    until(lambda: "Total lag: 3" in ask(login, *trusted).stdout)
    assert "refuses this user or password" in one_line(ask("https://ann:s3cret@", *trusted), 3)
    assert "needs a login" in one_line(ask("https://", *trusted), 3)
    assert "--tls.cert-file" in one_line(ask(login, root), 3)
    assert "https://" in one_line(ask(f"http://ann:{ENCODED}@"), 3)
    # The variables are for Kafka, and must not send the password to a server that was not verified.
    assert "--tls.ca-file" in one_line(ask(login, LAGEXPORTER_TLS__INSECURE_SKIP_TLS_VERIFY="true"), 3)

    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login ann password {PASSWORD}\n")
    (tmp_path / ".netrc").chmod(0o600)
    assert "Total lag: 3" in ask("https://", *trusted).stdout


def as_released(value, path=""):
    """Without the fields that the group route of 0.1.0 lacked."""
    if isinstance(value, list):
        return [as_released(item, f"{path}[]") for item in value]
    if not isinstance(value, dict):
        return value
    kept = [key for key in value if f"routes: /api/v1/group 200 has {path}.{key}" in RELEASED]
    return {key: as_released(value[key], f"{path}.{key}") for key in kept}


def test_a_daemon_behind_a_path_prefix_and_one_of_the_first_release(mixed):
    async def forward(request):
        async with aiohttp.request("GET", f"{mixed.url}/api/v1/group", params=request.query) as answer:
            document = await answer.json()
        return web.json_response(as_released(document) if "old" in request.path else document)

    proxy = web.Application()
    proxy.router.add_get("/kafka/{age:old|new}/api/v1/group", forward)
    with serving(proxy) as url:
        described = call("describe", "parked", "--wide", f"--exporter={url}/kafka/new/")
        refused = [
            call(command, "parked", f"--exporter={url}/kafka/old") for command in ("describe", "explain")
        ]

    assert " stopped " in described.stdout
    assert described.stdout.endswith("Total lag: 50\n")
    assert all("is of too old a version; upgrade it" in one_line(each, 3) for each in refused)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"text": "<html>s3cret</html>"}, "answered 200, and not as lagexporter does"),
        ({"text": '{"up": true, "groups": []}'}, "answered 200, and not as lagexporter does"),
        ({"status": 502}, "a proxy may be in the way"),
        ({"status": 302, "headers": {"Location": "/elsewhere"}}, "redirects are not followed"),
    ],
    ids=["page", "other JSON", "proxy", "redirect"],
)
def test_a_url_that_is_no_exporter(answer, said):
    async def respond(_):
        return web.Response(**answer)

    other = web.Application()
    other.router.add_get("/{path:.*}", respond)
    with serving(other) as url:
        assert said in one_line(call("describe", "--exporter", url.replace("//", "//ann:s3cret@")), 3)


def test_near_misses_of_the_right_url(mixed):
    assert "without /metrics" in one_line(call("describe", f"--exporter={mixed.url}/metrics"), 3)
    assert "try http://" in one_line(call("describe", "--exporter", mixed.url.replace("http", "https")), 3)


def test_a_daemon_that_is_down_still_gives_json():
    ended = call("describe", "--json", f"--exporter=http://ann:s3cret@127.0.0.1:{free_port()}")

    document = json.loads(ended.stdout)
    assert (ended.returncode, document["up"], document["groups"]) == (3, False, [])
    assert "cannot be reached" in document["problem"]
    assert "s3cret" not in ended.stdout + ended.stderr


@pytest.mark.parametrize(
    "url",
    [
        "",
        "ftp://ann:s3cret@127.0.0.1",
        "http://127.0.0.1:9/s3cret@127.0.0.1",
        "http://127.0.0.1:s3cret",
        "http://127.0.0.1:9/?group=billing",
        "http://[::1",
    ],
)
def test_a_malformed_url_is_refused_and_not_repeated(url):
    assert one_line(call("describe", f"--exporter={url}"), 2).startswith("lagexporter: --exporter: ")


def test_a_flag_that_the_daemon_would_ignore_is_refused(mixed):
    line = one_line(call("describe", "--exporter", mixed.url, "--group.filter=billing"), 2)
    assert "--group.filter has no effect with --exporter" in line
