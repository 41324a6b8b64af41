#!/usr/bin/env bash
# systemd-analyze, which checks the unit file.
set -euo pipefail

command -v systemd-analyze >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=600 install --yes --quiet --no-install-recommends systemd
