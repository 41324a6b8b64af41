#!/usr/bin/env bash
# nss_wrapper, with which a test gives host names to loopback and asks no name server.
set -euo pipefail

dpkg --status libnss-wrapper >/dev/null 2>&1 ||
    apt-get -o DPkg::Lock::Timeout=600 install --yes --quiet --no-install-recommends libnss-wrapper
