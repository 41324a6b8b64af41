#!/usr/bin/env bash
# Grafana's own front-end code, bundled into .tools/grafana/run.cjs, which tests/grafana runs with Node.
set -euo pipefail

command -v npm >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq nodejs npm

source=$PWD/tests/grafana/frontend
mkdir -p .tools/grafana
cd .tools/grafana
if ! cmp -s "$source/package.json" installed.json; then
  cp "$source/package.json" .
  # The peers are all of Grafana's user interface, which nothing here needs.
  npm install --legacy-peer-deps --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error
  cp package.json installed.json
fi
cp "$source"/*.mjs .
node_modules/.bin/esbuild run.mjs --bundle --platform=node --outfile=run.cjs --log-level=error \
  --external:jsdom --alias:@grafana/runtime=./runtime.mjs
