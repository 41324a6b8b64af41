"""`sasl.jaas.config`, as librdkafka properties."""

import re

from lagexporter.settings import SettingsError

_HEAD = re.compile(r"\s*([\w.$]+)\s+(?:required|requisite|sufficient|optional)\b", re.I)
_OPTION = re.compile(
    r"""\s*([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"'\u2018\u201c]+))"""
)
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}

_LOGIN = {"username": "sasl.username", "password": "sasl.password"}
# Keys under `aws.` and `oauth.` are ours: tokens.py takes them out again.
_AWS = {"awsProfileName": "aws.profile", "awsRoleArn": "aws.role", "awsRoleSessionName": "aws.session"}
_OAUTH = {
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
    "oauth.client.id": "sasl.oauthbearer.client.id",
    "oauth.client.secret": "sasl.oauthbearer.client.secret",
    "oauth.scope": "sasl.oauthbearer.scope",
    "oauth.token.endpoint.uri": "sasl.oauthbearer.token.endpoint.url",
}
_KERBEROS = {
    "principal": "sasl.kerberos.principal",
    "keyTab": "sasl.kerberos.keytab",
    "serviceName": "sasl.kerberos.service.name",
}
_MODULES = {
    "PlainLoginModule": _LOGIN,
    "ScramLoginModule": _LOGIN,
    "OAuthBearerLoginModule": _OAUTH | _AWS,
    "IAMLoginModule": _AWS,
    "Krb5LoginModule": _KERBEROS,
}
_WITHOUT_EFFECT = {
    "awsDebugCreds", "awsStsRegion", "debug", "doNotPrompt", "refreshKrb5Config", "renewTGT", "serviceName",
    "storeKey", "useKeyTab", "useTicketCache",
}  # fmt: skip


def translate_jaas(text: str) -> dict[str, str]:
    module, options = _parse(text)
    if module not in _MODULES:
        raise SettingsError(f"sasl.jaas.config: {module[:80]} runs only in Java; use the --sasl.* settings")
    properties, extensions = {}, []
    for name, value in options.items():
        if name in _MODULES[module]:
            properties[_MODULES[module][name]] = value
        elif name.startswith("extension_"):
            extensions.append(f"{name.removeprefix('extension_')}={value}")
        elif name not in _WITHOUT_EFFECT:
            raise SettingsError(
                f"sasl.jaas.config: the option {name[:80]} of {module} cannot be translated; "
                "remove it, or use the --sasl.* settings"
            )
    if extensions:
        properties["sasl.oauthbearer.extensions"] = ",".join(extensions)
    return properties


def _parse(text: str) -> tuple[str, dict[str, str]]:
    head = _HEAD.match(text)
    position, options = head.end() if head else 0, {}
    while option := _OPTION.match(text, position):
        value = option[2] or option[3] or option[4] or ""
        options[option[1]] = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value)
        position = option.end()
    if not head or text[position:].strip() not in ("", ";"):
        raise SettingsError(
            'sasl.jaas.config: expected one `LoginModule required name="value" ...;`, with straight quotes '
            "and a backslash at the end of each line that goes on"
        )
    return head[1].rpartition(".")[2], options
