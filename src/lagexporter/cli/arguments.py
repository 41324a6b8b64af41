"""Arguments that several commands take."""

from argparse import ArgumentParser, ArgumentTypeError

from lagexporter.settings.durations import parse_duration


def duration_argument(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def add_exporter_flag(parser: ArgumentParser) -> None:
    text = "ask the daemon at this URL, which has the history, and not Kafka; --tls.* flags then apply to it"
    parser.add_argument("--exporter", metavar="URL", help=text)
