import struct

import pytest

from lagexporter.reader.admin.group_window import java_hash
from lagexporter.reader.groups import decode_assignment


@pytest.mark.parametrize(
    ("text", "value"), [("", 0), ("hello", 99162322), ("polygenelubricants", 0), ("\U0001f600", 1772899)]
)
def test_the_coordinator_hash_is_javas(text, value):
    assert java_hash(text) == value


def test_a_null_list_in_an_assignment_is_empty_as_in_librdkafka():
    assert decode_assignment(struct.pack(">hi", 0, -1)) == {}
    assert decode_assignment(struct.pack(">hih1sih1sii", 0, 2, 1, b"a", -1, 1, b"b", 1, 3)) == {"b": [3]}


def test_a_malformed_assignment_is_refused():
    whole = struct.pack(">hih6siiii", 0, 1, 6, b"orders", 2, 0, 3, -1)

    assert decode_assignment(whole) == {"orders": [0, 3]}
    for data in (
        whole[:9],
        whole[:20],
        struct.pack(">hihi", 0, 1, 0, 2**31 - 1),
        struct.pack(">hih", 0, 1, -5),
        struct.pack(">hi", 0, -7),
    ):
        with pytest.raises(ValueError, match=r"."):
            decode_assignment(data)
