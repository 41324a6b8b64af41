"""The exporter's own port: where it listens, HTTPS, client certificates and passwords."""

import asyncio
import base64
import contextlib
import http.client
import json
import socket
import ssl
import threading
from unittest import mock
from urllib.parse import urlsplit

import bcrypt
import pytest
from aiohttp import web
from structlog.testing import capture_logs

from lagexporter.lab.ports import free_port
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from
from lagexporter.web import config_file, policy, security
from lagexporter.web.listen import listen
from lagexporter.web.security import protect
from tests.support.exporter import get
from tests.support.pki import replace
from tests.support.waiting import until


@pytest.fixture
def serve():
    """A bare application behind the real listener and protection. Returns its URL."""
    loop, runners = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def hello(_):
        return web.Response(text="hello")

    async def start(mapping):
        settings = settings_from({"web.listen-address": "127.0.0.1:0", **mapping}, require_server=False)
        application = web.Application()
        protect(application, settings)
        application.router.add_get("/{path:.*}", hello)
        runners.append(web.AppRunner(application))
        await runners[-1].setup()
        return (await listen(runners[-1], settings))[0]

    yield lambda mapping: asyncio.run_coroutine_threadsafe(start(mapping), loop).result()
    for runner in runners:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def status(url, path="/metrics", *, root=None, identity=None, login=None, header=None, newest=None):
    """The HTTP status, or "refused" if the connection or its handshake fails."""
    address = urlsplit(url).netloc
    connection = http.client.HTTPConnection(address, timeout=60)
    if root:
        context = ssl.create_default_context(cafile=root.cert_file)
        context.maximum_version = newest or ssl.TLSVersion.MAXIMUM_SUPPORTED
        if identity:
            context.load_cert_chain(identity.cert_file, identity.key_file)
        connection = http.client.HTTPSConnection(address, timeout=60, context=context)
    if login:
        header = "Basic " + base64.b64encode(login.encode()).decode()
    with contextlib.closing(connection):
        try:
            connection.request("GET", path, headers={"Authorization": header} if header else {})
            return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return "refused"


def https(identity):
    return {"enabled": True, "cert-file": identity.cert_file, "key-file": identity.key_file}


def user(name, password):
    return f"basic_auth_users:\n  {name}: {bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()}\n"


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_no_host_means_ipv4_and_ipv6(serve, monkeypatch):
    asked, create = [], socket.create_server

    def on_loopback(address, **options):
        asked.append((address, options))
        return create(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", on_loopback)  # tests never listen beyond loopback
    assert serve({"web.listen-address": ":9308"}).startswith("http://localhost:")
    assert asked == [(("", 9308), {"family": socket.AF_INET6, "dualstack_ipv6": True})]


def test_a_port_in_use(serve):
    url = serve({})
    assert status(url) == 200
    with pytest.raises(SettingsError, match=r"--web\.listen-address: cannot listen on .*already in use"):
        serve({"web.listen-address": urlsplit(url).netloc})


def test_https(serve, pki):
    url = serve({"server.tls": https(pki.server)})
    assert url.startswith("https://127.0.0.1:")
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)):  # an idle connection blocks nobody
        assert (status(url, root=pki.root), status(url)) == (200, "refused")


def test_client_certificates(serve, pki):
    url = serve(
        {"server.tls": https(pki.server) | {"mutual-auth-enabled": True, "ca-file": pki.root.cert_file}}
    )
    answers = [status(url, root=pki.root, identity=each) for each in (pki.client, pki.stranger, None)]
    assert answers == [200, "refused", "refused"]


def test_a_replaced_certificate_is_served_once_its_key_follows(serve, pki, tmp_path):
    cert = replace(tmp_path / "tls.crt", pki.server.cert_file.read_bytes())
    key = replace(tmp_path / "tls.key", pki.server.key_file.read_bytes())
    url = serve({"server.tls": {"enabled": True, "cert-file": cert, "key-file": key}})
    replace(cert, pki.stranger.cert_file.read_bytes())
    assert status(url, root=pki.root) == 200
    replace(key, b"\xef\xbb\xbf" + pki.stranger.key_file.read_bytes().replace(b"\n", b"\r\n"))
    assert (status(url, root=pki.other_root), status(url, root=pki.root)) == (200, "refused")


def test_tls_from_the_web_file_follows_its_changes(serve, pki):
    text = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"  # relative to the file
    file = replace(pki.bundle.with_name("web.yaml"), text)
    url = serve({"web.config.file": file})
    assert status(url, root=pki.root, newest=ssl.TLSVersion.TLSv1_2) == 200

    text += (
        "  client_ca_file: root.crt\n  client_auth_type: RequireAndVerifyClientCert\n  min_version: TLS13\n"
    )
    replace(file, text)
    assert status(url, root=pki.root) == "refused"
    assert status(url, root=pki.root, identity=pki.client, newest=ssl.TLSVersion.TLSv1_2) == "refused"
    assert status(url, root=pki.root, identity=pki.client) == 200


def test_passwords(serve, tmp_path):
    url = serve({"web.config.file": replace(tmp_path / "web.yaml", user("prom", "p\u00e4:ss"))})
    assert [status(url, login="prom:p\u00e4:ss") for _ in range(2)] == [200, 200]
    wrong = ["prom:other", "other:p\u00e4:ss", "prom", "prom:" + "x" * 200, "prom:\0"]
    assert {status(url, login=login) for login in wrong} == {401}
    assert {status(url, header=header) for header in (None, "Basic !", "Bearer x", "Basic /w==")} == {401}
    assert {
        status(url, path) for path in ("/", "/probe/offset", "/api/v1/groups", "/healthz/../metrics")
    } == {401}
    assert {status(url, path) for path in ("/healthz", "/-/healthy", "/-/ready")} == {200}


def test_a_changed_password_holds_at_once_and_a_broken_file_opens_nothing(serve, tmp_path):
    file = replace(tmp_path / "web.yaml", user("prom", "old"))
    url = serve({"web.config.file": file})
    assert status(url, login="prom:old") == 200
    replace(file, "\ufeff" + user("prom", "new").replace("\n", "\r\n"))
    assert (status(url, login="prom:old"), status(url, login="prom:new")) == (401, 200)
    for breakage in (lambda: replace(file, "basic_auth_users: ["), lambda: replace(file, ""), file.unlink):
        breakage()
        assert (status(url), status(url, login="prom:new")) == (401, 200)


def test_the_web_file_is_read_once_for_each_change_even_if_broken(serve, pki, tmp_path):
    text = f"tls_server_config: {{cert_file: {pki.server.cert_file}, key_file: {pki.server.key_file}}}\n"
    file = replace(tmp_path / "web.yaml", text + user("prom", "old"))
    with (
        mock.patch.object(config_file, "read_yaml", wraps=config_file.read_yaml) as read,
        capture_logs() as logged,
    ):
        url = serve({"web.config.file": file})
        assert (status(url, root=pki.root, login="prom:old"), read.call_count) == (200, 1)

        replace(file, "basic_auth_users: [")

        assert [status(url, root=pki.root, login="prom:old") for _ in range(3)] == [200] * 3
    assert read.call_count == 2
    assert [line["event"] for line in logged] == ["keeping the earlier web settings"]


def test_a_certificate_that_arrives_after_the_web_file_names_it(serve, pki, tmp_path):
    text = "tls_server_config: {{cert_file: {}, key_file: {}}}"
    file = replace(tmp_path / "web.yaml", text.format(pki.server.cert_file, pki.server.key_file))
    url = serve({"web.config.file": file})
    replace(file, text.format("late.crt", pki.stranger.key_file))
    assert status(url, root=pki.root) == 200

    replace(tmp_path / "late.crt", pki.stranger.cert_file.read_bytes())

    assert status(url, root=pki.other_root) == 200


def test_a_read_that_failed_for_a_passing_reason_is_tried_again(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(policy, "_RETRY_SECONDS", 0)
    file = replace(tmp_path / "web.yaml", user("prom", "old"))
    url = serve({"web.config.file": file})
    replace(file, user("prom", "new"))
    with mock.patch.object(config_file, "read_yaml", side_effect=SettingsError("Too many open files")):
        assert status(url, login="prom:new") == 401

    assert status(url, login="prom:new") == 200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rate_limits: {burst: 1}", "rate_limits is not supported; did you mean rate_limit?"),
        ("rate_limit: {interval: 1s}", "rate_limit: burst must be a whole number above 0"),
        ("rate_limit: {interval: 1s, burst: many}", "rate_limit.burst: must be a valid integer"),
        ("rate_limit: MARKED", "rate_limit: must be a section"),
        ("tls_server_config: {cert_file: }", "cert_file is required"),
        ("tls_server_config: {PAIR, 'key=MARKED'}", "tls_server_config: key is not supported"),
        ("tls_server_config: {PAIR, min_version: TLS13, max_version: TLS12}", "min_version is above"),
        ("basic_auth_users: {'prom:MARKED'}", "the password of prom is not a bcrypt hash"),
        ("rate_limit: {interval: soon, burst: 1}", "rate_limit.interval: 'soon' is not a duration"),
        ("http_server_config: {headers: {Server: x}}", "headers: Server is not supported"),
        ('http_server_config: {headers: {X-Frame-Options: "\\0"}}', "holds a control character"),
        ("http_server_config: {http2: maybe}", "http2: must be true or false"),
        ("tls_server_config: {PAIR, cipher_suites: [x]}", "cipher_suites: 'x' is not supported"),
        ("tls_server_config: {PAIR, cipher_suites: x}", "cipher_suites: must be a list"),
        (
            "tls_server_config: {PAIR, cipher_suites: [TLS_AES_128_GCM_SHA256], max_version: TLS12}",
            "no suite",
        ),
        ("tls_server_config: {PAIR, curve_preferences: [P256]}", "'P256' is not supported"),
        ("tls_server_config: {PAIR, max_version: TLS11}", "max_version: 'TLS11' is not supported"),
        ("tls_server_config: {cert_file: server.crt, key: MARKED}", "key holds no PEM private key"),
        ("tls_server_config: {cert_file: server.crt, key: [MARKED]}", "key: must be one value"),
        (
            "tls_server_config: {PAIR, client_auth_type: RequestClientCert, client_allowed_sans: [a]}",
            "is not supported without client_ca_file",
        ),
        (
            "tls_server_config: {PAIR, client_auth_type: VerifyClientCertIfGiven, client_ca_file: root.crt, "
            "client_allowed_sans: []}",
            "would admit nobody",
        ),
        ("tls_server_config: {PAIR, client_auth_type: RequireAnyClientCert}", "is not supported"),
        ("tls_server_config: {PAIR, client_ca_file: root.crt}", "go together"),
        ("tls_server_config: {cert_file: server.crt}", "key_file is required"),
        ("tls_server_config: {cert_file: server.crt, key_file: root.key}", "not a usable pair"),
        ("basic_auth_users: {prom: MARKED}", "the password of prom is not a bcrypt hash"),
        ("basic_auth_users: [prom]", "must hold `user: hash` lines"),
    ],
)
def test_what_the_web_file_may_not_hold(serve, pki, text, cause):
    text = text.replace("PAIR", "cert_file: server.crt, key_file: server.key")
    with pytest.raises(SettingsError, match=r"^--web\.config\.file: ") as raised:
        serve({"web.config.file": replace(pki.bundle.with_name("bad.yaml"), text)})
    assert cause in str(raised.value)
    assert "MARKED" not in str(raised.value)


@pytest.fixture
def serve_tls(serve, pki, tmp_path):
    """Serves with these keys in `tls_server_config`. Returns the URL, and the warnings from the key's name on."""

    def start(**keys):
        pair = {"cert_file": str(pki.server.cert_file), "key_file": str(pki.server.key_file)}
        file = replace(tmp_path / "web.yaml", json.dumps({"tls_server_config": pair | keys}))
        with capture_logs() as logged:
            url = serve({"web.config.file": file})
        return url, [line["event"].partition("tls_server_config.")[2] for line in logged]

    return start


def agreed(url, pki, suites=None, curve=None):
    """The suite of a handshake, or "refused". A client that names suites speaks TLS 1.2."""
    context = ssl.create_default_context(cafile=pki.root.cert_file)
    if suites:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(suites)
    if curve:
        context.set_ecdh_curve(curve)
    try:
        plain = socket.create_connection(("127.0.0.1", urlsplit(url).port))
        with plain, context.wrap_socket(plain, server_hostname="127.0.0.1") as secured:
            return secured.cipher()[0]
    except OSError:
        return "refused"


def test_only_the_listed_suites_are_served_in_their_order(serve_tls, pki):
    listed = ["TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]
    chacha, aes = "ECDHE-ECDSA-CHACHA20-POLY1305", "ECDHE-ECDSA-AES128-GCM-SHA256"
    url, warnings = serve_tls(cipher_suites=listed)
    assert (agreed(url, pki, f"{aes}:{chacha}"), warnings) == (chacha, [])
    assert agreed(url, pki, "ECDHE-ECDSA-AES256-GCM-SHA384") == "refused"

    url, _ = serve_tls(cipher_suites=listed, prefer_server_cipher_suites=False)
    assert agreed(url, pki, f"{aes}:{chacha}") == aes


def test_openssl_knows_every_suite_by_the_name_that_we_give_it():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_ciphers("ALL")
    assert set(config_file._SUITES.values()) - {each["name"] for each in context.get_ciphers()} == {""}


def test_a_list_of_tls_13_suites_leaves_none_for_tls_12(serve_tls, pki):
    url, _ = serve_tls(cipher_suites=["TLS_AES_256_GCM_SHA384"])
    assert (agreed(url, pki, "ALL"), status(url, root=pki.root)) == ("refused", 200)


def test_no_curve_is_served_that_is_not_listed(serve_tls, pki):
    url, warnings = serve_tls(curve_preferences=["CurveP521", "CurveP256"])
    assert [agreed(url, pki, curve=each) == "refused" for each in ("prime256v1", "secp384r1")] == [
        False,
        True,
    ]
    assert warnings == ["curve_preferences is narrowed to CurveP256: only one curve can be chosen"]


def test_certificates_given_inline(serve_tls, pki):
    files = {"cert": pki.server.cert_file, "key": pki.server.key_file, "client_ca": pki.root.cert_file}
    inline = {key: file.read_text() for key, file in files.items()}
    url, _ = serve_tls(**inline, cert_file="", key_file="", client_auth_type="RequireAndVerifyClientCert")
    assert [status(url, root=pki.root, identity=each) for each in (pki.client, None)] == [200, "refused"]


@pytest.mark.parametrize(
    ("kind", "names", "answers", "warned"),
    [
        ("RequireAndVerifyClientCert", ["exporter.invalid"], [200, 403, "refused", "refused"], False),
        ("RequireAndVerifyClientCert", ["127.0.0.1"], [403, 200, "refused", "refused"], False),
        ("VerifyClientCertIfGiven", ["exporter.invalid"], [200, 403, "refused", 403], False),
        ("RequestClientCert", ["exporter.invalid"], [200, 403, "refused", "refused"], True),
        ("RequestClientCert", None, [200, 200, 200, 200], True),
        ("RequireAnyClientCert", None, [200, 200, "refused", "refused"], True),
    ],
)
def test_which_clients_are_admitted(serve_tls, pki, kind, names, answers, warned):
    url, warnings = serve_tls(
        client_ca_file=str(pki.root.cert_file), client_auth_type=kind, client_allowed_sans=names
    )
    clients = pki.client, pki.server, pki.stranger, None
    assert [status(url, root=pki.root, identity=each) for each in clients] == answers
    assert [warning.split()[0] for warning in warnings] == ["client_auth_type"] * warned


@pytest.mark.parametrize("keys", [{"min_version": "TLS10"}, {"client_allowed_sans": ["a"]}])
def test_a_key_that_changes_nothing_gets_a_warning(serve_tls, pki, keys):
    url, warnings = serve_tls(**keys)
    assert status(url, root=pki.root) == 200
    assert [warning.split()[0] for warning in warnings] == [*keys]


def test_headers_are_on_every_answer(serve, tmp_path):
    text = (
        "http_server_config:\n  http2: true\n  headers:\n    X-Frame-Options: deny\n    X-XSS-Protection:\n"
    )
    text += "    Content-Security-Policy: |\n      img-src a;\n      font-src b\n"
    with capture_logs() as logged:
        url = serve({"web.config.file": replace(tmp_path / "web.yaml", text + user("prom", "secret"))})
    for path, code in ("/healthz", 200), ("/metrics", 401):
        answer = get(url + path)
        assert (answer.status, answer.headers["X-Frame-Options"]) == (code, "deny")
        assert answer.headers["Content-Security-Policy"] == "img-src a; font-src b"
        assert "X-XSS-Protection" not in answer.headers
    assert [line["event"].rpartition(".http2 ")[2] for line in logged] == [
        "is ignored: only HTTP/1.1 is served"
    ]


def test_the_rate_limit_spares_the_health_routes(serve, tmp_path, monkeypatch):
    clock = mock.Mock(**{"monotonic.return_value": 0})
    monkeypatch.setattr(security, "time", clock)
    url = serve({"web.config.file": replace(tmp_path / "web.yaml", "rate_limit: {interval: 1m, burst: 2}")})

    def three_requests(at):
        clock.monotonic.return_value = at
        return [status(url) for _ in range(3)]

    assert (three_requests(at=0), status(url, "/healthz")) == ([200, 200, 429], 200)
    assert three_requests(at=60) == [200, 429, 429]
    assert three_requests(at=6000) == [200, 200, 429]


def test_values_in_the_web_file_may_be_blocks(serve, pki):
    text = "tls_server_config:\n  cert_file: >\n    server.crt\n  key_file: |\n    server.key\n"
    text += user("prom", "secret").replace("prom: ", "prom: >\n    ")
    url = serve({"web.config.file": replace(pki.bundle.with_name("blocks.yaml"), text)})

    assert (status(url, root=pki.root), status(url, root=pki.root, login="prom:secret")) == (401, 200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (
            "tls_server_config: {cert_file: server.crt, key_file: server.key}\nbasic_auth_users:\n",
            "basic_auth_users is empty, so no password is asked for",
        ),
        (
            "tls_server_config:\n" + user("prom", "secret"),
            "tls_server_config is empty, so it turns on no TLS",
        ),
    ],
    ids=["users", "tls"],
)
def test_an_empty_section_and_a_label_without_a_value_are_warned_of(exporter, pki, text, warning):
    file = replace(pki.bundle.with_name("empty.yaml"), text)

    daemon = exporter(
        f"--kafka.server=127.0.0.1:{free_port()}", "--web.config.file", file, "--kafka.labels=prod"
    )

    until(lambda: "listening" in daemon.log())
    assert daemon.log().count(warning) == 1
    assert daemon.log().count("--kafka.labels: 'prod' adds no label") == 1
