#!/usr/bin/env bash
# The jars of Kafka, of its older releases, of Streams and of MirrorMaker. A test would otherwise wait for them.
set -euo pipefail

.venv/bin/python -m tests.support.downloads
