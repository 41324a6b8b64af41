"""Real Apache Kafka as child processes, for the demo, the tests and the benchmark."""

from lagexporter.lab.cluster import Lab
from lagexporter.lab.errors import LabError
from lagexporter.lab.node import Node

__all__ = ["Lab", "LabError", "Node"]
