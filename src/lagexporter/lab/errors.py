"""What the lab raises."""


class LabError(Exception):
    """The lab cannot run. The message is one line for the user."""
