"""Enforces the policy of the exporter's port: TLS, client names, a rate limit, passwords and headers."""

import asyncio
import base64
import hmac
import os
import ssl
import time
from functools import partial
from ipaddress import ip_address
from typing import Any

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from lagexporter.settings import Settings
from lagexporter.web.policy import LivePolicy

# They say nothing about Kafka, a kubelet has no password, and a refused probe would restart the pod.
OPEN_ROUTES = frozenset({"/healthz", "/-/healthy", "/-/ready"})
_POLICY = web.AppKey("policy", LivePolicy)
_BCRYPT_BYTES = 72
_MOST_REMEMBERED = 1000


class _LiveContext(ssl.SSLContext):
    """asyncio keeps one context for a server's life. This one hands each connection to the current one."""

    policy: LivePolicy

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        context = self.policy.current().tls
        assert context is not None
        return context.wrap_bio(*args, **kwargs)


def protect(app: web.Application, settings: Settings) -> None:
    """Read the policy, which the passwords and `server_context` then share."""
    policy = app[_POLICY] = LivePolicy(settings)
    if settings.web.config.file:
        app.middlewares.append(_guard(policy))
        app.on_response_prepare.append(partial(_add_headers, policy))


def server_context(app: web.Application) -> ssl.SSLContext | None:
    policy = app[_POLICY]
    if policy.current().tls is None:
        return None
    context = _LiveContext(ssl.PROTOCOL_TLS_SERVER)
    context.policy = policy
    return context


async def _add_headers(policy: LivePolicy, _: web.Request, response: web.StreamResponse) -> None:
    for name, value in policy.current().headers.items():
        if name == "Content-Security-Policy":  # The page keeps its own, and a browser enforces both.
            response.headers.add(name, value)
        else:
            response.headers[name] = value


def _guard(policy: LivePolicy) -> Middleware:
    bucket, passwords = _Bucket(), _Passwords()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        rules = policy.current()
        # Python has no hook into the handshake, so the names are checked at each request.
        if rules.client_names and rules.client_names.isdisjoint(_names(request)):
            raise web.HTTPForbidden(text="the client certificate has none of client_allowed_sans")
        if request.path in OPEN_ROUTES:
            return await handler(request)
        if rules.rate_limit and not bucket.take(*rules.rate_limit):
            raise web.HTTPTooManyRequests
        login = _login(request.headers.get(hdrs.AUTHORIZATION, ""))
        if rules.users and not (login and await passwords.match(rules.users, *login)):
            raise web.HTTPUnauthorized(headers={hdrs.WWW_AUTHENTICATE: 'Basic realm="lagexporter"'})
        return await handler(request)

    return guard


def _names(request: web.Request) -> list[str]:
    """Those in the client's certificate, as Go writes them."""
    names = (request.get_extra_info("peercert") or {}).get("subjectAltName", ())
    addresses = [str(ip_address(name.strip())) for kind, name in names if kind == "IP Address"]
    return addresses + [name for kind, name in names if kind in ("DNS", "email", "URI")]


class _Bucket:
    """Holds up to `burst` tokens, and gains one in each interval. All clients share it."""

    def __init__(self) -> None:
        self._tokens, self._counted_at = float("inf"), time.monotonic()

    def take(self, interval: float, burst: int) -> bool:
        now = time.monotonic()
        self._tokens = min(burst, self._tokens + (now - self._counted_at) / interval)
        self._counted_at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


def _login(header: str) -> tuple[str, bytes] | None:
    scheme, _, encoded = header.partition(" ")
    try:
        user, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        return (user.decode(), password) if colon and scheme.lower() == "basic" else None
    except ValueError:
        return None


class _Passwords:
    """bcrypt is slow by design. It runs off the loop, one check at a time, and good logins are remembered."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._good: set[bytes] = set()
        self._turn = asyncio.Lock()

    async def match(self, users: dict[str, str], user: str, password: bytes) -> bool:
        # An unknown user costs as much as a known one, so that timing does not tell them apart.
        hashed = users.get(user, next(iter(users.values()))).encode()
        login = hmac.digest(self._key, hashed + password, "sha256")
        if user in users and login in self._good:
            return True
        # Shielded: a client that hangs up must not free the turn while its check still runs.
        await self._turn.acquire()
        check = asyncio.get_running_loop().run_in_executor(None, _bcrypt_matches, password, hashed)
        check.add_done_callback(lambda _: self._turn.release())
        if not await asyncio.shield(check) or user not in users:
            return False
        if len(self._good) >= _MOST_REMEMBERED:
            self._good.clear()
        self._good.add(login)
        return True


def _bcrypt_matches(password: bytes, hashed: bytes) -> bool:
    import bcrypt

    return bcrypt.checkpw(password[:_BCRYPT_BYTES], hashed)
