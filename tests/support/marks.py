"""The marks of the test that is running, which tests/plugins/needs.py keeps current."""

import pytest

running = set()


def of(item):
    return {mark.name for mark in item.iter_markers()}


def demand(mark, because):
    if mark not in running:
        pytest.fail(f"this test {because}, so it needs @pytest.mark.{mark}", pytrace=False)
