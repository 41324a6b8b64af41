"""`tls_server_config` of Prometheus's web configuration file. What cannot be done as asked is done more strictly."""

import ssl
from pathlib import Path

from lagexporter.settings import SettingsError
from lagexporter.web.certificates import Pem, Watch, serving_context
from lagexporter.web.sections import Section

KEYS = (
    *("cert_file", "key_file", "client_ca_file", "cert", "key", "client_ca"),
    *("client_auth_type", "client_allowed_sans", "min_version", "max_version"),
    *("cipher_suites", "prefer_server_cipher_suites", "curve_preferences"),
)
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_ANY_CERTIFICATE = ("RequireAnyClientCert", "RequireClientCert")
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


def read_tls(tls: Section, folder: Path, watch: Watch) -> tuple[ssl.SSLContext, frozenset[str]]:
    """The context, and the names of which a client's certificate must have one, if there are any."""

    def source(key: str) -> Pem:
        if name := tls.text(f"{key}_file"):  # As in Go, the file wins.
            return Pem(f"{tls.where}.{key}_file", folder / name)
        inline = tls.text(key)
        return Pem(f"{tls.where}.{key if inline else f'{key}_file'}", None, inline)

    authority = source("client_ca")
    client_auth = _client_auth(tls, has_authority=bool(authority))
    context = serving_context(source("cert"), source("key"), authority, watch)
    context.verify_mode = client_auth
    _set_versions(context, tls)
    _set_suites(context, tls)
    _set_curve(context, tls)
    return context, _allowed_names(tls, client_auth)


def _client_auth(tls: Section, *, has_authority: bool) -> ssl.VerifyMode:
    """Python cannot take a certificate without verifying it, as two of Go's kinds do."""
    key, kind = "client_auth_type", tls.text("client_auth_type")
    requested = kind == "RequestClientCert"
    if kind in _ANY_CERTIFICATE or (requested and tls.texts("client_allowed_sans")):
        if not has_authority:
            raise tls.error(key, f"{kind} is not supported without client_ca_file: certificates are verified")
        tls.note(key, "is taken as RequireAndVerifyClientCert: certificates are always verified")
        return ssl.CERT_REQUIRED
    if requested:
        tls.note(key, "is ignored: RequestClientCert admits every client, so no certificate is asked for")
        return ssl.CERT_NONE
    mode = tls.choice(key, _CLIENT_AUTH, "NoClientCert")
    if (mode != ssl.CERT_NONE) != has_authority:
        raise SettingsError(f"{tls.where}: client_ca_file and a client_auth_type that verifies go together")
    return mode


def _allowed_names(tls: Section, client_auth: ssl.VerifyMode) -> frozenset[str]:
    key = "client_allowed_sans"
    names = frozenset(tls.texts(key))
    if names and client_auth == ssl.CERT_NONE:
        tls.note(key, "keeps nobody out without a client_auth_type")
        return frozenset()
    if tls.values.get(key) == [] and client_auth != ssl.CERT_NONE:
        raise tls.error(key, "is empty, which would admit nobody")
    return names


def _set_versions(context: ssl.SSLContext, tls: Section) -> None:
    if tls.text("min_version") in ("TLS10", "TLS11"):
        tls.note("min_version", "is ignored: nothing older than TLS12 is served")
    else:
        context.minimum_version = tls.choice("min_version", _VERSIONS, "TLS12")
    context.maximum_version = tls.choice("max_version", _VERSIONS, "TLS13")
    if context.minimum_version > context.maximum_version:
        raise SettingsError(f"{tls.where}: min_version is above max_version")


def _set_suites(context: ssl.SSLContext, tls: Section) -> None:
    listed = tls.choices("cipher_suites", _SUITES)
    if for_tls_12 := ":".join(filter(None, listed)):
        try:
            context.set_ciphers(for_tls_12)
        except ssl.SSLError:
            raise tls.error("cipher_suites", "this Python's OpenSSL has none of them") from None
    elif listed:
        if context.maximum_version < ssl.TLSVersion.TLSv1_3:
            raise tls.error("cipher_suites", "lists no suite of TLS12, which is the max_version")
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    if tls.switch("prefer_server_cipher_suites") is False:
        context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE


def _set_curve(context: ssl.SSLContext, tls: Section) -> None:
    """Python can offer all curves or one. P-256 is the one that every client has."""
    key = "curve_preferences"
    if not tls.choices(key, _CURVES):
        return
    listed = tls.texts(key)
    curve = "CurveP256" if "CurveP256" in listed else listed[0]
    try:
        context.set_ecdh_curve(_CURVES[curve])
    except (ValueError, ssl.SSLError):
        raise tls.error(key, f"this Python cannot offer {curve} alone; add CurveP256") from None
    if len(set(listed)) > 1:
        tls.note(key, f"is narrowed to {curve}: only one curve can be chosen")
