"""Exit codes, which scripts depend on."""

DONE = 0
NOT_REACHED = 1
"""Or no such group."""
USAGE = 2
CANNOT_TELL = 3
INTERRUPTED = 130
BROKEN_PIPE = 141
