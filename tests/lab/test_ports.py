import subprocess
import sys

from lagexporter.lab.ports import free_port

OFFERED_ONLY_ONE = """
import sys
from lagexporter.lab import ports
ports._RANGE = [int(sys.argv[1])] * 1000
print(ports.free_port())
"""


def test_a_port_that_was_handed_out_is_not_given_to_another_process():
    command = [sys.executable, "-c", OFFERED_ONLY_ONE, str(free_port())]
    other = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "no free port" in other.stderr
