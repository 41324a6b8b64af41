"""The last lines of a run: what tests gave to `record_property("summary", ...)`."""


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in report.user_properties:
            if name == "summary":
                terminalreporter.line(f"{report.location[0]}: {value}")
