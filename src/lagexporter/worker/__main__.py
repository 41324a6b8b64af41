"""The child process's entry point."""

import sys

# kio imports hypothesis wherever that is installed, which would cost a third of a second and 10 MB.
sys.modules["hypothesis"] = None  # type: ignore[assignment]

from lagexporter.worker.child import main  # noqa: E402

main()
