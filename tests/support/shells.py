"""Commands that we offer, as real shells read them."""

import subprocess

AWKWARD_NAMES = [
    "a\tb",
    "a\nb",
    "a\rb",
    "a\u00a0b",
    "-a\t%s\\n'\"$HOME`id`!1",
    "\t1",
    "a\u3164b",
    "a\u034fb",
    "a\u202eb",
    "\N{HEAVY BLACK HEART}\ufe0f",
    " two  spaces ",
    "it's $HOME; *",
    "a\\tb",
    "a kafka-x.sh b",
    "счёт-注文",
]


def arguments_of(text, kind="consumer"):
    """What sh and bash both pass to the kafka-consumer-groups.sh that ends this line of text."""
    _, _, rest = text.partition(f"kafka-{kind}-groups.sh ")
    by_sh, by_bash = (
        subprocess.run([shell, "-c", rf"printf '%s\0' {rest}"], capture_output=True, check=True).stdout
        for shell in ("sh", "bash")
    )
    assert by_sh == by_bash
    return by_sh.decode().split("\0")[:-1]


def deleting(group, topic, server="HOST:PORT"):
    return ["--bootstrap-server", server, "--delete-offsets", "--group", group, "--topic", topic]
