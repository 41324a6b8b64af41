"""What ends a scenario early."""


class BenchmarkError(Exception):
    """Something that a measurement rests on did not happen."""
