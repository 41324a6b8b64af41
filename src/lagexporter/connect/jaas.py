"""`sasl.jaas.config`, as librdkafka properties."""

import re

from lagexporter.connect import msk, token_settings
from lagexporter.connect.kerberos import TICKET_CACHE
from lagexporter.settings import SettingsError

_GAP = r"(?:\s|/\*.*?\*/|//[^\n]*)*+"
_HEAD = re.compile(rf"{_GAP}([\w.$]+)\s+(?:required|requisite|sufficient|optional)\b", re.I)
_OPTION = re.compile(
    _GAP + r"""([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"'\u2018\u201c]+))"""
)
_END = re.compile(f"{_GAP};?{_GAP}")
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_LOGIN = {"username": "sasl.username", "password": "sasl.password"}
# Keys under `aws.`, `oauth.` and `kerberos.` are ours, and are taken out again before librdkafka sees them.
_AWS = {option: f"aws.{field}" for option, field in msk.OPTIONS.items()}
_OAUTH = {
    **{key: key for key in token_settings.STRIMZI_KEYS},
    # Kafka's own handler takes the token endpoint's truststore from here too.
    **{key.removeprefix("oauth."): key for key in token_settings.STRIMZI_KEYS if ".truststore." in key},
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
    "oauth.client.id": "sasl.oauthbearer.client.id",
    "oauth.client.secret": "sasl.oauthbearer.client.secret",
    "oauth.scope": "sasl.oauthbearer.scope",
    "oauth.token.endpoint.uri": "sasl.oauthbearer.token.endpoint.url",
    "unsecuredLoginStringClaim_sub": token_settings.UNSIGNED_SUBJECT,
    "unsecuredLoginStringClaim_scope": token_settings.UNSIGNED_SCOPE,
}
_KERBEROS = {
    "principal": "sasl.kerberos.principal",
    "keyTab": "sasl.kerberos.keytab",
    "serviceName": "sasl.kerberos.service.name",
    "ticketCache": TICKET_CACHE,
}
_MODULES = {
    "org.apache.kafka.common.security.plain.PlainLoginModule": _LOGIN,
    "org.apache.kafka.common.security.scram.ScramLoginModule": _LOGIN,
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule": _OAUTH | _AWS,
    "software.amazon.msk.auth.iam.IAMLoginModule": _AWS,
    "com.sun.security.auth.module.Krb5LoginModule": _KERBEROS,
}
_EXTENSION = re.compile(r"(?:extension_|oauth\.sasl\.extension\.)(.*)")
_USUAL = {
    "awsAddDefaultProviders", "awsDebugCreds", "debug", "doNotPrompt", "refreshKrb5Config", "renewTGT",
    "serviceName", "storeKey", "useKeyTab", "useTicketCache",
}  # fmt: skip


def is_class(given: str, name: str) -> bool:
    """By its whole name, as vendors share short ones. A shaded jar puts a prefix before it."""
    return given == name or given.endswith(f".{name}")


def translate_jaas(text: str) -> tuple[dict[str, str], list[str]]:
    """The properties, and the options that mean nothing here."""
    module, options = _parse(text)
    known = next((keys for name, keys in _MODULES.items() if is_class(module, name)), None)
    if known is None:
        raise SettingsError(f"sasl.jaas.config: {module[:120]} runs only in Java; use the --sasl.* settings")
    if module.endswith("ScramLoginModule") and options.get("tokenauth", "").lower() == "true":
        raise SettingsError(
            "sasl.jaas.config: the option tokenauth of ScramLoginModule cannot be translated: "
            "librdkafka cannot log in with a delegation token"
        )
    properties, extensions, unknown = {}, [], []
    for name, value in options.items():
        if name in known:
            properties[known[name]] = value
        elif extension := _EXTENSION.fullmatch(name):
            extensions.append(f"{extension[1]}={value}")
        elif name not in _USUAL:
            unknown.append(name[:80])
    if extensions:
        properties["sasl.oauthbearer.extensions"] = ",".join(extensions)
    return properties, unknown


def _parse(text: str) -> tuple[str, dict[str, str]]:
    head = _HEAD.match(text)
    position, options = head.end() if head else 0, {}
    while option := _OPTION.match(text, position):
        value = option[2] or option[3] or option[4] or ""
        options[option[1]] = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value)
        position = option.end()
    if not head or not _END.fullmatch(text, position):
        raise SettingsError(
            'sasl.jaas.config: expected one `LoginModule required name="value" ...;`, with straight quotes '
            "and a backslash at the end of each line that goes on"
        )
    return head[1], options
