"""One broker with a listener for every kind of security, and a token endpoint to go with it."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from lagexporter.lab import Lab
from lagexporter.lab.ports import HOST, free_port
from tests.support.kafka import allow, commit, create_topic
from tests.support.pki import CLIENT_PRINCIPAL

PASSWORD = "MARKED-s3cret"
SECURITY = "org.apache.kafka.common.security"
USERS = ("exporter", "partial", "clusteronly", "nobody")


def _has_kerberos():
    try:
        # This only asks whether the build has the feature. Without bootstrap servers it contacts nobody.
        AdminClient({"builtin.features": "sasl_gssapi", "log_level": 0})
    except KafkaException:
        return False
    return True


without_kerberos = pytest.mark.skipif(_has_kerberos(), reason="this build of confluent-kafka has Kerberos")


def secure_lab(pki, folder):
    def keystore(identity):
        path = folder / f"{identity.cert_file.stem}.pem"
        path.write_bytes(identity.key_file.read_bytes() + identity.cert_file.read_bytes())
        return path

    accounts = " ".join(f'user_{name}="{PASSWORD}"' for name in USERS)
    plain = f"{SECURITY}.plain.PlainLoginModule required {accounts};"
    scram = f"{SECURITY}.scram.ScramLoginModule required;"
    oauth = (
        f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker "
        "unsecuredValidatorRequiredScope=kafka;"
    )
    closed = f"{HOST}:{free_port()}"
    lab = Lab(
        listeners={
            "TLS": "SSL",
            "MUTUAL": "SSL",
            "MISNAMED": "SSL",
            "CHAINED": "SSL",
            "TLS12": "SSL",
            "DOTTED": "SSL",
            "WILDCARD": "SSL",
            "OPTIONAL": "SSL",
            "SASL": "SASL_PLAINTEXT",
            "SECURE": "SASL_SSL",
            "ASTRAY": "PLAINTEXT",
        },
        advertised={"ASTRAY": [closed]},
        properties={
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore(pki.server),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": pki.root.cert_file,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.misnamed.ssl.keystore.location": keystore(pki.misnamed),
            "listener.name.chained.ssl.keystore.location": keystore(pki.chained),
            "listener.name.tls12.ssl.enabled.protocols": "TLSv1.2",
            "listener.name.dotted.ssl.keystore.location": keystore(pki.named),
            "listener.name.wildcard.ssl.keystore.location": keystore(pki.named),
            "listener.name.optional.ssl.client.auth": "requested",
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.secure.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.secure.plain.sasl.jaas.config": plain,
            "listener.name.secure.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.secure.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.secure.oauthbearer.sasl.jaas.config": oauth,
        },
        format_args=[
            f"--add-scram=SCRAM-SHA-{bits}=[name=exporter,password={PASSWORD}]" for bits in (256, 512)
        ],
    )
    lab.closed_address = closed
    for listener, host in (("DOTTED", "dotted.kafka.test."), ("WILDCARD", "broker.kafka.test")):
        lab.advertised[listener] = [lab.address(listener).replace(HOST, host)]
    return lab


def populate(lab):
    """`billing` lags by 3 and `audit` by 9, both on `orders`."""
    create_topic(lab, "orders", ends=[6, 4])
    commit(lab, "billing", "orders", [4, 3])
    commit(lab, "audit", "orders", [1, 0])
    for user in ("exporter", CLIENT_PRINCIPAL):
        allow(lab, user, "describe", "group")
        allow(lab, user, "describe", "topic")
    for user in ("partial", "clusteronly"):
        allow(lab, user, "describe", "cluster")
    allow(lab, "partial", "describe", "topic")
    allow(lab, "partial", "describe", "group", "billing")


def jwt(lifetime=600, scope="kafka", subject="exporter"):
    """Unsigned, which Kafka's built-in validator accepts. It does check the expiry and the scope."""
    now = time.time()
    parts = {"alg": "none"}, {"sub": subject, "iat": now - 1, "exp": now + lifetime, "scope": scope.split()}
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)


class TokenEndpoint(ThreadingHTTPServer):
    """Grants the scopes that are asked for. `canned`, a status and a body, replaces its answer."""

    def __init__(self, identity=None):
        super().__init__((HOST, 0), _Grant)
        self.lifetime, self.takes_basic, self.canned = 600, True, None
        self.retry_after = None
        self.issued, self.paths, self.forms = [], [], []
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.cert_file, identity.key_file)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if identity else 'http'}://{HOST}:{self.server_port}/token"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Grant(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.paths.append(self.path)
        form = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        self.server.forms.append(form)
        status, body = self.server.canned or self._grant(form)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.do_POST()

    def _grant(self, form):
        login = [form.get("client_id"), form.get("client_secret")]
        if self.server.takes_basic:
            basic = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
            login = [unquote_plus(part) for part in basic.split(":")]
        if login != ["exporter", PASSWORD] or form.get("grant_type") != "client_credentials":
            return 401, json.dumps({"error": "invalid_client", "error_description": f"not {login}"})
        token = jwt(self.server.lifetime, form.get("scope", ""))
        self.server.issued.append(token)
        return 200, json.dumps({"access_token": token, "expires_in": self.server.lifetime})

    def log_message(self, *_):
        pass


def sasl(mechanism="plain", user="exporter", password=PASSWORD):
    flags = ["--sasl.enabled", f"--sasl.mechanism={mechanism}", f"--sasl.username={user}"]
    return [*flags, f"--sasl.password={password}"] if password else flags


def token_file(path):
    return ["--sasl.enabled", "--sasl.mechanism=oauthbearer", f"--sasl.oauthbearer-token-file={path}"]


def client_certificate(identity):
    return [f"--tls.cert-file={identity.cert_file}", f"--tls.key-file={identity.key_file}"]


def total_lag(scrape, group="billing"):
    return scrape.value("kafka_consumergroup_total_lag", consumergroup=group)
