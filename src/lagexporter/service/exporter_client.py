"""HTTP requests to the daemon that `--exporter` or `--state.from` names. No message holds the password."""

import base64
import http.client
import json
import netrc
import ssl
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.error import URLError
from urllib.parse import SplitResult, unquote_to_bytes, urlencode, urlsplit

from lagexporter.settings import SettingsError, pem
from lagexporter.settings.cluster import Tls
from lagexporter.settings.model import StateTls
from lagexporter.text import exact_duration
from lagexporter.views.documents import Document

_TIMEOUT = 15.0
_LARGEST_ANSWER = 256 << 20
_THIS_HOST = ("localhost", "127.0.0.1", "::1")
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")
POLL_FIELDS = ("cluster", "up", "complete", "timestamp", "problem", "shard")
_NOT_A_URL = (
    "must be a URL such as http://HOST:9308 or https://USER:PASSWORD@HOST/PREFIX, "
    "without a query; percent-encode / ? # and @ in a password"
)


class NoAnswerError(Exception):
    """No exporter answered. The message is one line."""


class Answer(NamedTuple):
    status: int
    document: Document


class ExporterClient:
    def __init__(
        self, url: str, tls: Tls | StateTls, flag: str = "--exporter", tls_flags: str = "--tls"
    ) -> None:
        """Raises SettingsError. Messages name the flag that gave the URL, and the prefix of those for TLS."""
        parts, self._flag, self._tls_flags = _parsed(url, flag), flag, tls_flags
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        """Without the login."""
        self._login = _login(parts)
        # No redirect handler: it would hand the password to whatever host it was sent on to.
        self._opener = urllib.request.OpenerDirector()
        if parts.hostname not in _THIS_HOST:  # A proxy cannot reach a port that is forwarded to here.
            self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if parts.scheme == "https":
            self._opener.add_handler(urllib.request.HTTPSHandler(context=_tls_context(tls, tls_flags)))

    def get(self, route: str, query: Mapping[str, str | None]) -> Answer:
        """An answer with the fields of a poll. Raises NoAnswerError, or SettingsError for a wrong cluster."""
        given = {name: value for name, value in query.items() if value is not None}
        status, body = self._fetch(f"{self.url}/api/v1/{route}?{urlencode(given, errors='replace')}")
        document = _json_object(body)
        if "partitions" in document and "partly_hidden" not in document:
            raise NoAnswerError(f"{self.url} is of too old a version; upgrade it")
        if all(field in document for field in POLL_FIELDS):
            return Answer(status, document)
        if status == HTTPStatus.BAD_REQUEST and str(document.get("error")).startswith("cluster "):
            raise SettingsError(f"--cluster: at {self.url}, the {document['error']}")
        raise NoAnswerError(f"{self.url} answered {status}{self._advice(status)}")

    def get_bytes(self, route: str, largest: int) -> bytes:
        """Raises NoAnswerError."""
        status, body = self._fetch(f"{self.url}/api/v1/{route}", largest)
        if status != HTTPStatus.OK:
            raise NoAnswerError(f"{self.url} answered {status}{self._advice(status)}")
        return body

    def _fetch(self, url: str, largest: int = _LARGEST_ANSWER) -> tuple[int, bytes]:
        headers = {"Accept": "application/json"}
        if self._login:
            headers["Authorization"] = f"Basic {base64.b64encode(self._login).decode()}"
        try:
            with self._opener.open(
                urllib.request.Request(url, headers=headers), timeout=_TIMEOUT
            ) as response:
                if (response.length or 0) <= largest and len(body := response.read(largest + 1)) <= largest:
                    return response.status, body
                raise NoAnswerError(f"{self.url} sends more than the limit of {largest >> 20} MiB")
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = error.reason if isinstance(error, URLError) else error
            raise NoAnswerError(f"{self.url} {self._trouble(reason)}") from None

    def _trouble(self, reason: object) -> str:
        secure = self.url.startswith("https:")
        if isinstance(reason, ssl.SSLCertVerificationError):
            return f"has a certificate that is not trusted ({reason.verify_message}); check {self._tls_flags}.ca-file"
        if isinstance(reason, TimeoutError):
            return f"gave no answer within {exact_duration(_TIMEOUT)}"
        if isinstance(reason, ssl.SSLError) and reason.reason in _NOT_TLS:
            return "does not speak TLS; try http://"
        if isinstance(reason, ssl.SSLError | ConnectionResetError | BrokenPipeError):
            remedy = f"{self._tls_flags}.cert-file and {self._tls_flags}.key-file" if secure else "https://"
            return f"closed the connection; it may need {remedy}"
        if isinstance(reason, OSError):
            return f"cannot be reached: {reason.strerror or reason}"
        return "gave no proper HTTP answer; is that the exporter's port, and is it http:// or https://?"

    def _advice(self, status: int) -> str:
        if status == HTTPStatus.UNAUTHORIZED and self._login:
            return ": it refuses this user or password"
        if status == HTTPStatus.UNAUTHORIZED:
            return f": it needs a login; put one in ~/.netrc, or in {self._flag} as USER:PASSWORD@HOST"
        if 300 <= status < 400:
            return f": redirects are not followed, so give {self._flag} the final URL"
        if status == HTTPStatus.FORBIDDEN or status >= 500:
            return ", and not as lagexporter does; a proxy may be in the way"
        if status == HTTPStatus.NOT_FOUND and self._flag != "--exporter":
            return ": it is older than 0.3.0, or this is not the address of its status page"
        return (
            f", and not as lagexporter does; {self._flag} is the address of its status page, without /metrics"
        )


def _parsed(url: str, flag: str) -> SplitResult:
    """The message leaves the URL out: where it is malformed, any part of it may be the password."""
    url = url.strip()
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        place = parts.netloc.rpartition("@")[2] + parts.path
        plain = place.isprintable() and parts.path.isascii() and not set(place) & set("@ ")
        if reachable and plain and not (parts.query or parts.fragment):
            return parts
    raise SettingsError(f"{flag}: {_NOT_A_URL}")


def _login(parts: SplitResult) -> bytes | None:
    if parts.username is not None:
        return unquote_to_bytes(f"{parts.username}:{parts.password or ''}".encode(errors="surrogateescape"))
    try:
        # Not its `default` entry, which was not meant for this host.
        entry = netrc.netrc().hosts.get(parts.hostname or "")
    except (OSError, ValueError, netrc.NetrcParseError):
        return None
    return f"{entry[0]}:{entry[2]}".encode() if entry else None


def _tls_context(tls: Tls | StateTls, flags: str) -> ssl.SSLContext:
    if bool(tls.cert_file) != bool(tls.key_file):
        raise SettingsError(f"{flags}.cert-file and {flags}.key-file go together: give both or neither")
    roots = pem.read_certificates(tls.ca_file, f"{flags}.ca-file") if tls.ca_file else None
    try:
        context = ssl.create_default_context(cadata=roots)
    except ssl.SSLError:
        raise SettingsError(f"{flags}.ca-file: {tls.ca_file} holds a damaged certificate") from None
    if tls.insecure_skip_tls_verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if tls.cert_file:
        try:
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")  # or it would prompt for one
        except OSError:
            raise SettingsError(
                f"{flags}.cert-file and {flags}.key-file must be a readable PEM certificate and its unencrypted key"
            ) from None
    return context


def _json_object(body: bytes) -> Document:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}
