"""Measures lagexporter on the embedded Kafka. See README.md in this folder."""
