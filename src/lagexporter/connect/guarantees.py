"""What keeps the exporter read-only, whatever properties it is given."""

from lagexporter.model.connection import is_off
from lagexporter.settings import SettingsError
from lagexporter.settings.errors import key_only

FORCED = {
    "allow.auto.create.topics": "false",
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
}
_MUST_BE_OFF = {*FORCED, "auto.commit.enable"}
_REFUSED = {
    "plugin.library.paths": "a plug-in could write to Kafka",
    "test.mock.num.brokers": "a mock cluster would stand in for yours",
}
_PYTHON_OBJECTS = ("default.topic.config", "logger", "on_commit", "on_delivery")
# An application's file names its own group and transactions. The exporter must never act as that application.
_IDENTITY = ("group.", "transactional.id", "enable.idempotence", "enable.gapless.guarantee")


def read_only(properties: dict[str, str], *, strict: bool) -> tuple[dict[str, str], list[str]]:
    """The properties that are safe to use, and the keys that were left out. `strict` refuses the unsafe ones."""
    kept, ignored = {}, []
    for key, value in properties.items():
        name = key.removeprefix("topic.")  # librdkafka reads topic properties with or without this prefix
        objection = _objection(name, value)
        if objection and strict:
            raise SettingsError(f"{key_only(key)} {objection}")
        if objection or name.startswith(_IDENTITY):
            ignored.append(key)
        elif name not in _MUST_BE_OFF:
            kept[key] = value
    return kept, ignored


def _objection(name: str, value: str) -> str | None:
    if name in _REFUSED:
        return f"is not supported: {_REFUSED[name]}"
    if name.endswith("_cb") or name in _PYTHON_OBJECTS:
        return "is not supported: it takes a Python object"
    if name in _MUST_BE_OFF and not is_off(value):
        return "must be false or left out: the exporter is read-only"
    return None
