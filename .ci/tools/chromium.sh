#!/usr/bin/env bash
# Debian's Chromium, which Playwright drives in the status page's tests.
set -euo pipefail

command -v chromium >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=600 install --yes --quiet --no-install-recommends chromium
chromium --version
