"""TLS and basic authentication on the exporter's port."""

import asyncio
import base64
import hmac
import os
import ssl
from typing import Any

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from lagexporter.settings import Settings
from lagexporter.web.live_policy import LivePolicy

# They say nothing about Kafka, and a kubelet has no password.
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
        app.middlewares.append(_basic_auth(policy))


def server_context(app: web.Application) -> ssl.SSLContext | None:
    policy = app[_POLICY]
    if policy.current().tls is None:
        return None
    context = _LiveContext(ssl.PROTOCOL_TLS_SERVER)
    context.policy = policy
    return context


def _basic_auth(policy: LivePolicy) -> Middleware:
    passwords = _Passwords()

    @web.middleware
    async def basic_auth(request: web.Request, handler: Handler) -> web.StreamResponse:
        users = policy.current().users
        if users and request.path not in OPEN_ROUTES:
            login = _login(request.headers.get(hdrs.AUTHORIZATION, ""))
            if not login or not await passwords.match(users, *login):
                raise web.HTTPUnauthorized(headers={hdrs.WWW_AUTHENTICATE: 'Basic realm="lagexporter"'})
        return await handler(request)

    return basic_auth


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
