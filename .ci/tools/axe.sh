#!/usr/bin/env bash
# axe-core, in .tools/axe, which checks the status page for faults of accessibility.
set -euo pipefail

version=4.10.3
if ! grep -qs "\"version\": \"$version\"" .tools/axe/node_modules/axe-core/package.json; then
  command -v npm >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq nodejs npm
  npm install --prefix .tools/axe --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error \
    "axe-core@$version"
fi
