#!/usr/bin/env bash
# Debian's Prometheus and promtool, in .tools/bin. The package is unpacked, because installing it starts a service.
set -euo pipefail

home=.tools/prometheus
if [[ ! -x $home/usr/bin/promtool ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  chmod a+rwx "$scratch" # apt downloads as the user _apt
  (cd "$scratch" && apt-get download -qq prometheus)
  dpkg -x "$scratch"/prometheus_*.deb "$scratch/unpacked"
  mkdir -p .tools
  rm -rf "$home"
  mv "$scratch/unpacked" "$home"
fi

mkdir -p .tools/bin
for program in prometheus promtool; do
  ln -sfn "../prometheus/usr/bin/$program" ".tools/bin/$program"
done
.tools/bin/promtool --version | sed -n 1p
