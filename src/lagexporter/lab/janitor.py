"""A script that outlives the lab's owner, however that ends, and removes what it left.

It makes the lab's folder and leads the process group of the lab's programs.
Its standard input closes when the owner is gone.
"""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    # SIGHUP comes from the system if the owner dies while a node is frozen.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    folder = Path(tempfile.mkdtemp(prefix="lagexporter-lab-"))
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), bytes(folder) + b"\n")
    sys.stdin.buffer.read()

    group = os.getpid()
    if os.fork():  # a leader cannot leave its group, but its child can
        os.wait()
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for _ in range(100):  # a dying node may still add a file
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main()
