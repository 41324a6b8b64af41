"""For TLS libraries that take a key or a certificate only from a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def memory_file(content: bytes) -> Iterator[str]:
    """Its path. On Linux it never touches the disk, and needs no folder that can be written to."""
    from tempfile import NamedTemporaryFile  # Half a megabyte, which most workers never need.

    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("pem"), "wb") if in_memory else NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}" if in_memory else file.name
