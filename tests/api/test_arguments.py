"""Every wrong argument is a UsageError that names it. None of these calls gets as far as a broker."""

import asyncio
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

import lagexporter
from lagexporter.lab.ports import HOST, free_port
from lagexporter.settings import SettingsError
from lagexporter.settings.load import settings_from
from lagexporter.settings.options import OPTIONS

SECRET = "MARKED-secret"
NEVER_RIGHT = [
    object(),
    b"orders",
    1j,
    Decimal(1),
    datetime(2030, 1, 1),
    int,
    [None],
    [["a"]],
    {1: 2},
    10**5000,
]
NO_COUNT = ["1", 1.0, -1, True, [1], timedelta(1)]
NO_DURATION = ["1s", -1, True, float("nan"), float("inf"), timedelta(seconds=-1), [1]]
NO_MAPPING = [f"sasl.password={SECRET}", [("sasl.password", SECRET)], 0, 5, True, Path("client.properties")]
OF_ALL = {
    "group": [None, 5, "", "a\0b", ["a", "b"], ("a",), {"a"}, Path("a")],
    "bootstrap_servers": [9092, "", [], [9092], (HOST, 9092), {f"{HOST}:9": 1}, f"{HOST}:port", "\udc80:1"],
    "properties": [*NO_MAPPING, {"a": None}, {"a": [SECRET]}, {"a": SECRET.encode()}, {"a": "\0"}],
    "settings": [*NO_MAPPING, {"kafka": "a:1"}, {"kafka": [1]}],
}
OF_WAITS = {
    "timeout": [None, *NO_DURATION],
    "hold": [None, *NO_DURATION],
    "max_lag_seconds": NO_DURATION,
    "partition": NO_COUNT,
    "offset": NO_COUNT,
    "max_lag": NO_COUNT,
    "topic": [0, 5, True, "", "a b", [5], ["a", {}], {"a": 1}],
    "exact": ["false", "", 2, 1.0, None, [True]],
    "ready": ["false", "", 2, 1.0, None, [True]],
    "at": [
        None,
        5,
        "a:0:5",
        ("a", 0, 5),
        {"a": 5},
        [("a", 0)],
        [("a", "0", "5")],
        [([], 0, 5)],
        [("a", 0, True)],
    ],
}


def wait_async(**arguments):
    return asyncio.run(lagexporter.wait_async(**arguments))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        *((lagexporter.describe, name) for name in OF_ALL),
        *((call, name) for call in (lagexporter.wait, wait_async) for name in OF_ALL | OF_WAITS),
    ],
)
def test_a_wrong_argument_is_named_in_one_line(call, name):
    right = {"group": "g", "bootstrap_servers": f"{HOST}:{free_port()}", "settings": {"kafka.timeout": "1ms"}}
    if call is not lagexporter.describe:
        right["timeout"] = 0
    for wrong in *NEVER_RIGHT, *(OF_ALL | OF_WAITS)[name]:
        with pytest.raises(lagexporter.UsageError, match=f"^{name}") as raised:
            call(**right | {name: wrong})

        message = str(raised.value)
        assert (message.isprintable(), len(message) < 200, SECRET in message) == (True, True, False), message


@pytest.mark.parametrize("key", [*OPTIONS, "clusters", "policies", "lag"])
def test_a_wrong_type_within_the_settings_is_refused_or_read(key):
    """YAML gives only text, lists and maps. A Python caller can give anything."""
    crashes = []
    for wrong in *NEVER_RIGHT, [5], {"a": None}, [{"name": 5}], [{5: 5}], {"a"}, 1.5, True, timedelta(-1):
        try:
            settings_from({"kafka.server": "a:1", key: wrong})
        except SettingsError:
            pass
        except Exception as error:
            crashes.append((type(wrong), error))

    assert crashes == []
