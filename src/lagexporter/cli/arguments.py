"""Argument types that several commands use."""

from argparse import ArgumentTypeError

from lagexporter.settings.durations import parse_duration


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
