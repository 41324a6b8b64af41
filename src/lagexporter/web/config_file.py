"""Prometheus's web configuration file. What cannot be done as it asks is done more strictly."""

import re
import ssl
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from lagexporter.settings import SettingsError
from lagexporter.settings.durations import parse_duration
from lagexporter.settings.errors import key_only, quoted, reason_of, suggestion
from lagexporter.settings.fields import Section
from lagexporter.settings.line_ends import as_on_one_line
from lagexporter.settings.yaml_file import read_yaml
from lagexporter.web.certificates import Pem, Watch, serving_context

SETTING = "--web.config.file"
_IF_EMPTY = {"tls_server_config": "it turns on no TLS", "basic_auth_users": "no password is asked for"}
_WRONG_SHAPE = {
    "model_type": "must be a section",
    "string_type": "must be one value, not a list or a section",
    "list_type": "must be a list",
    "dict_type": "must hold `user: hash` lines",
}
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-9])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_TOO_OLD = ("TLS10", "TLS11")
_VERIFYING = {"VerifyClientCertIfGiven": ssl.CERT_OPTIONAL, "RequireAndVerifyClientCert": ssl.CERT_REQUIRED}
_NOT_VERIFYING = ("NoClientCert", "RequestClientCert", "RequireAnyClientCert", "RequireClientCert")
_CURVES = {"CurveP256": "prime256v1", "CurveP384": "secp384r1", "CurveP521": "secp521r1", "X25519": "X25519"}

# Go's names, and OpenSSL's. The suites of TLS 1.3 may be listed, but neither Go nor Python can turn one off.
_AES = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_256_CBC_SHA": "AES256-SHA",
}
_SUITES = {
    **{
        f"TLS_ECDHE_{key}_WITH_{go}": f"ECDHE-{key}-{openssl}"
        for key in ("ECDSA", "RSA")
        for go, openssl in (_AES | {"CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305"}).items()
    },
    **{f"TLS_RSA_WITH_{go}": openssl for go, openssl in _AES.items()},  # Only older Go versions take these.
    **dict.fromkeys(("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"), ""),
}


def _one_of(choices: Collection[str]) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(f"{quoted(value)} is not supported; use {' or '.join(choices)}")
        return value

    return AfterValidator(check)


def _go_duration(value: object) -> float:
    return parse_duration(f"{value}ns" if str(value).isdecimal() else str(value))


class _Section(Section):
    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for name in (key_only(str(key)) for key in given if key not in known):
            hint = suggestion(name, known) or f"; only {', '.join(known)} are"
            raise ValueError(f"{name} is not supported{hint}")
        values = {key: as_on_one_line(key, value) for key, value in given.items()}
        return {key: value for key, value in values.items() if value or key == "client_allowed_sans"}


class Tls(_Section):
    cert_file: str = ""
    key_file: str = ""
    client_ca_file: str = ""
    cert: str = ""
    key: str = Field("", repr=False)
    client_ca: str = ""
    client_auth_type: Annotated[str, _one_of([*_VERIFYING, *_NOT_VERIFYING])] = "NoClientCert"
    client_allowed_sans: list[str] | None = None
    min_version: Annotated[str, _one_of([*_VERSIONS, *_TOO_OLD])] = "TLS12"
    max_version: Annotated[str, _one_of(_VERSIONS)] = "TLS13"
    cipher_suites: list[Annotated[str, _one_of(_SUITES)]] = Field(default_factory=list)
    prefer_server_cipher_suites: bool = True
    curve_preferences: list[Annotated[str, _one_of(_CURVES)]] = Field(default_factory=list)

    @property
    def verify_mode(self) -> ssl.VerifyMode:
        """Python cannot take a certificate without verifying it, as some of Go's kinds do."""
        kind = self.client_auth_type
        if kind == "NoClientCert" or (kind == "RequestClientCert" and not self.client_allowed_sans):
            return ssl.CERT_NONE
        return _VERIFYING.get(kind, ssl.CERT_REQUIRED)

    @property
    def curve(self) -> str | None:
        """Python can offer all curves or one. P-256 is the one that every client has."""
        listed = self.curve_preferences
        return "CurveP256" if "CurveP256" in listed else next(iter(listed), None)

    @property
    def suites_of_12(self) -> str:
        return ":".join(filter(None, map(_SUITES.get, self.cipher_suites)))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kind, has_authority = self.client_auth_type, bool(self.client_ca_file or self.client_ca)
        if self.verify_mode and not has_authority and kind not in _VERIFYING:
            raise ValueError(f"{kind} is not supported without client_ca_file: certificates are verified")
        if kind != "RequestClientCert" and bool(self.verify_mode) != has_authority:
            raise ValueError("client_ca_file and a client_auth_type that verifies go together")
        if self.verify_mode and self.client_allowed_sans == []:
            raise ValueError("client_allowed_sans is empty, which would admit nobody")
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version")
        if self.cipher_suites and not self.suites_of_12 and self.max_version == "TLS12":
            raise ValueError("cipher_suites lists no suite of TLS12, which is the max_version")
        return self

    def notes(self) -> Iterator[str]:
        if self.verify_mode and self.client_auth_type not in _VERIFYING:
            yield "client_auth_type is taken as RequireAndVerifyClientCert: certificates are always verified"
        elif self.client_auth_type == "RequestClientCert":
            yield "client_auth_type is ignored: RequestClientCert admits every client, so no certificate is asked for"
        if self.min_version in _TOO_OLD:
            yield "min_version is ignored: nothing older than TLS12 is served"
        if len(set(self.curve_preferences)) > 1:
            yield f"curve_preferences is narrowed to {self.curve}: only one curve can be chosen"
        if self.client_allowed_sans and not self.verify_mode:
            yield "client_allowed_sans keeps nobody out without a client_auth_type"

    def context(self, path: Path, watch: Watch) -> ssl.SSLContext:
        """`path` is the web file's own."""
        where = f"{SETTING}: {path}: tls_server_config"

        def source(key: str, file: str, inline: str) -> Pem:
            if inline and not file:  # As in Go, the file wins.
                return Pem(f"{where}.{key}", None, inline)
            return Pem(f"{where}.{key}_file", path.parent / file if file else None)

        pair = source("cert", self.cert_file, self.cert), source("key", self.key_file, self.key)
        context = serving_context(*pair, source("client_ca", self.client_ca_file, self.client_ca), watch)
        context.verify_mode = self.verify_mode
        context.maximum_version = _VERSIONS[self.max_version]
        if self.min_version == "TLS13" or (self.cipher_suites and not self.suites_of_12):
            context.minimum_version = ssl.TLSVersion.TLSv1_3
        if not self.prefer_server_cipher_suites:
            context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
        try:
            if self.suites_of_12:
                context.set_ciphers(self.suites_of_12)
        except ssl.SSLError:
            raise SettingsError(f"{where}.cipher_suites: this Python's OpenSSL has none of them") from None
        try:
            if self.curve:
                context.set_ecdh_curve(_CURVES[self.curve])
        except (ValueError, ssl.SSLError):
            reason = f"this Python cannot offer {self.curve} alone; add CurveP256"
            raise SettingsError(f"{where}.curve_preferences: {reason}") from None
        return context


class Headers(_Section):
    policy: str = Field(default="", alias="Content-Security-Policy")
    transport: str = Field(default="", alias="Strict-Transport-Security")
    content_type: str = Field(default="", alias="X-Content-Type-Options")
    frames: str = Field(default="", alias="X-Frame-Options")
    scripts: str = Field(default="", alias="X-XSS-Protection")

    @field_validator("*")
    @classmethod
    def _on_one_line(cls, value: str) -> str:
        """A long policy may be written on several lines, and Go too sends it on one."""
        if not (line := " ".join(value.split())).isprintable():
            raise ValueError("holds a control character")
        return line


class Http(_Section):
    http2: bool = False
    headers: Headers = Field(default_factory=Headers)


class RateLimit(_Section):
    interval: Annotated[float, BeforeValidator(_go_duration)] = 0.0
    burst: int = Field(default=0, lt=10**18)

    @model_validator(mode="after")
    def _lets_some_in(self) -> Self:
        if self.interval and self.burst < 1:
            raise ValueError("burst must be a whole number above 0, or no request would be answered")
        return self


class WebFile(_Section):
    tls_server_config: Tls | None = None
    http_server_config: Http = Field(default_factory=Http)
    basic_auth_users: dict[Any, Any] = Field(default_factory=dict, repr=False)
    rate_limit: RateLimit = Field(default_factory=RateLimit)

    @field_validator("basic_auth_users")
    @classmethod
    def _hashed(cls, users: dict[Any, Any]) -> dict[str, str]:
        for user, hashed in users.items():
            if not _BCRYPT.fullmatch(str(hashed)):
                raise ValueError(
                    f"the password of {key_only(str(user))} is not a bcrypt hash of cost 4 to 19; "
                    "make one with `htpasswd -nBC 10 USER`"
                )
        return {str(user): hashed for user, hashed in users.items()}


def read_web_file(path: Path, *, tls_by_flags: bool) -> tuple[WebFile, list[str]]:
    """With what there is to warn of."""
    document = read_yaml(path, SETTING)
    try:
        file = WebFile.model_validate(document)
    except ValidationError as failure:
        error = failure.errors(include_input=False)[0]
        key = ".".join(part for part in error["loc"] if isinstance(part, str))
        reason = _WRONG_SHAPE.get(error["type"]) or reason_of(error["msg"])
        raise SettingsError(": ".join(filter(None, (SETTING, str(path), key, reason)))) from None
    tls = file.tls_server_config
    if tls and tls_by_flags:
        raise SettingsError(f"--server.tls.enabled and tls_server_config in {SETTING} both set TLS; keep one")
    empty = [key for key in _IF_EMPTY if key in document and not document[key]]
    notes = [f"{SETTING}: {key} is empty, so {_IF_EMPTY[key]}" for key in empty]
    if not (notes or file.basic_auth_users or tls or tls_by_flags):
        notes.append(f"{SETTING} sets neither TLS nor users, so the port is open to all")
    if tls:
        notes += (f"{SETTING}: {path}: tls_server_config.{note}" for note in tls.notes())
    if file.http_server_config.http2:
        notes.append(f"{SETTING}: {path}: http_server_config.http2 is ignored: only HTTP/1.1 is served")
    return file, notes
