"""Measures lagexporter on the embedded Kafka. See docs/performance.md."""
