#!/usr/bin/env bash
# A Java compiler, for the tests' Kafka Streams application. The Java that runs Kafka has none.
set -euo pipefail

command -v javac >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=600 install --yes --quiet --no-install-recommends default-jdk-headless
javac -version
