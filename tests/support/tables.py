"""The table of kafka-consumer-groups.sh, from Kafka's own tool and from `lagexporter describe`."""

from tests.support.exporter import call

COLUMNS = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"


def group_tool(lab, *args):
    """All that the tool printed."""
    tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
    result = lab.tool(tool, "--bootstrap-server", lab.bootstrap, *args)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def kafka_describe(lab, *groups):
    return group_tool(lab, "--describe", *(f"--group={group}" for group in groups))


def our_describe(lab, *args):
    result = call("describe", *args, "--kafka.server", lab.bootstrap, "--kafka.timeout=30s")
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def rows(output, *groups):
    """The cells of these groups' rows, sorted. The names must hold no spaces."""
    lines = [line.split() for line in output.splitlines()]
    assert COLUMNS.split() in lines, output
    return sorted(cells for cells in lines if cells and cells[0] in groups)


def memberless(output):
    return sorted(line for line in output.splitlines() if "has no active members" in line)
