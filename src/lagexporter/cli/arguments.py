"""Types of arguments that several commands take."""

from argparse import ArgumentTypeError

from lagexporter.settings.durations import parse_duration


def duration_argument(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
