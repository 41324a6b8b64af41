"""A temporary folder and the programs that run in it. Neither outlives this process."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lagexporter.lab.errors import LabError


class Workspace:
    def __init__(self) -> None:
        # In a process group of its own, so that Ctrl-C reaches the owner alone and it can stop in order.
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("janitor.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._processes: list[subprocess.Popen[str]] = []
        assert self._janitor.stdout
        folder = self._janitor.stdout.readline().removesuffix(b"\n")
        if not folder:
            self._janitor.communicate()
            raise LabError("cannot make a temporary folder for Kafka: check TMPDIR")
        self.folder = Path(os.fsdecode(folder))

    def spawn(self, command: Sequence[str], **options: Any) -> subprocess.Popen[str]:
        """Start a program, with subprocess.Popen's options."""
        options.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(command, process_group=self._janitor.pid, text=True, **options)
        self._processes = [each for each in self._processes if each.poll() is None] + [process]
        return process

    def close(self) -> None:
        """If this is itself interrupted, the janitor finishes the job."""
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._janitor.returncode is None:
            self._janitor.kill()
            self._janitor.communicate()
