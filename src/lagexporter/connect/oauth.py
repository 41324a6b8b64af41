"""A request to an OAuth 2 token endpoint (RFC 6749): for client credentials, unless `form` names another grant."""

import base64
import http.client
import json
import re
import ssl
import urllib.request
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote_plus, urlencode

from lagexporter.connect.tokens import BusyEndpointError, Token, checked
from lagexporter.model.connection import CredentialsError

_ANSWER_LIMIT = 256 * 1024
_ASSUMED_LIFETIME = 300.0
_LONGEST_LIFETIME = 86_400.0
_LONGEST_PAUSE = 3600.0
_OTHER_PROOFS = {"client_assertion", "password", "refresh_token"}
_STANDARD_ERRORS = (
    "invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type",
    "invalid_scope",
)  # fmt: skip


@dataclass(frozen=True, repr=False)
class ClientCredentials:
    url: str
    client_id: str
    secret: str
    scopes: str
    roots: str | None
    timeout: float
    form: tuple[tuple[str, str], ...] = ()
    checks_name: bool = True
    longest_life: float | None = None

    def fetch(self, now: float) -> Token:
        status, answer, retry_after = self._ask()
        if status != 200:
            message = f"{self._name} answered {status}{_advice(status, answer.get('error'))}"
            raise BusyEndpointError(message, pause_asked_for(retry_after, now))
        if not isinstance(value := answer.get("access_token"), str):
            raise CredentialsError(f"{self._name} answered without an access_token")
        stated = str(answer.get("expires_in"))
        lifetime = float(stated) if re.fullmatch(r"[1-9][0-9]*(\.[0-9]+)?", stated) else _ASSUMED_LIFETIME
        return checked(
            value, now + min(lifetime, self.longest_life or lifetime, _LONGEST_LIFETIME), now, self._name
        )

    def _ask(self) -> tuple[int, dict[str, Any], str]:
        form = {"grant_type": "client_credentials", **dict(self.form)}
        if scopes := self.scopes.replace(",", " ").split():
            form["scope"] = " ".join(scopes)
        if not self.secret and form.keys() & _OTHER_PROOFS:
            return self._post(form | {"client_id": self.client_id}, {})
        login = base64.b64encode(f"{quote_plus(self.client_id)}:{quote_plus(self.secret)}".encode()).decode()
        response = self._post(form, {"Authorization": f"Basic {login}"})
        if response[0] in (400, 401, 403):  # some providers take the secret only in the form
            return self._post(form | {"client_id": self.client_id, "client_secret": self.secret}, {})
        return response

    @property
    def _name(self) -> str:
        return f"--sasl.oauthbearer-token-url: {self.url.partition('?')[0]}"

    def _post(self, form: dict[str, str], headers: dict[str, str]) -> tuple[int, dict[str, Any], str]:
        """The status, the JSON object and the Retry-After header."""
        try:
            request = urllib.request.Request(self.url, urlencode(form).encode(), headers)
            request.add_header("Accept", "application/json")
            with self._opener().open(request, timeout=self.timeout) as response:
                status, body = response.status, response.read(_ANSWER_LIMIT)
                retry_after = response.headers.get("Retry-After", "")
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error) if isinstance(error, OSError) else type(error).__name__
            untrusted = isinstance(reason, ssl.SSLCertVerificationError)
            advice = "; set --sasl.oauthbearer-ca-file" if untrusted else ""
            raise CredentialsError(f"{self._name} cannot be reached: {reason}{advice}") from None
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        return status, answer if isinstance(answer, dict) else {}, retry_after

    def _opener(self) -> urllib.request.OpenerDirector:
        """Without the redirect handler, which would hand the secret to whatever host it was sent on to."""
        context = ssl.create_default_context(cadata=self.roots)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # An intermediate is an anchor too.
        context.check_hostname = self.checks_name
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler(context=context))
        return opener


def pause_asked_for(retry_after: str, now: float) -> float:
    """Seconds, up to an hour. The header holds seconds or a date, which is in GMT even where it does not say so."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - now if date else int(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, min(seconds, _LONGEST_PAUSE))


def _advice(status: int, error: object) -> str:
    """Only the standard codes are shown: the rest of the answer may echo the secret."""
    code = f" ({error})" if error in _STANDARD_ERRORS else ""
    if error == "invalid_scope":
        return f"{code}; check --sasl.oauthbearer-scopes"
    if error == "invalid_grant":
        return (
            f"{code}; check the refresh token, the assertion, or the user and password, in sasl.jaas.config"
        )
    if status in (400, 401, 403):
        return f"{code}; check the client id and secret (--sasl.username, --sasl.password)"
    return "; redirects are not followed, so give the final URL" if 300 <= status < 400 else code
