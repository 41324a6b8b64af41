#!/usr/bin/env bash
# Prometheus 3, for its OTLP receiver, as .tools/bin/prometheus3. It is built once from its Go module, because
# conda-forge has only Prometheus 2, and Debian's build of 3 leaves that receiver out.
set -euo pipefail

version=v0.316.0 # The module's name for 3.16.0.
home="${XDG_CACHE_HOME:-$HOME/.cache}/lagexporter/prometheus-$version"
if [[ ! -x $home/prometheus ]]; then
  mkdir -p "$home"
  if ! command -v go >/dev/null; then
    micromamba create --yes --quiet --prefix "$home/go" --channel conda-forge go-nocgo
    export PATH="$home/go/bin:$PATH"
  fi
  export CGO_ENABLED=0 GOWORK=off
  go mod download "github.com/prometheus/prometheus@$version"
  # Without service discovery and without optimising, which would take most of the time.
  go build -C "$(go env GOMODCACHE)/github.com/prometheus/prometheus@$version" -tags remove_all_sd \
    -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$home/partial" ./cmd/prometheus
  mv "$home/partial" "$home/prometheus"
fi

mkdir -p .tools/bin
ln -sfn "$home/prometheus" .tools/bin/prometheus3
