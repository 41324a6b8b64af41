"""The last lines of a run: one for each reason to skip, and what tests gave to `record_property("summary", ...)`."""

from collections import Counter


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in report.user_properties:
            if name == "summary":
                terminalreporter.line(f"{report.location[0]}: {value}")

    reasons = Counter(_reason(report) for report in terminalreporter.getreports("skipped"))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4} skipped: {reason}", yellow=True)


def _reason(report):
    _file, _line, reason = report.longrepr
    return reason.removeprefix("Skipped: ")
