#!/usr/bin/env bash
# Debian's Alertmanager and amtool, in .tools/bin. The package is unpacked, because installing it starts a service.
set -euo pipefail

home=.tools/alertmanager
if [[ ! -x $home/usr/bin/amtool ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  chmod a+rwx "$scratch" # apt downloads as the user _apt
  (cd "$scratch" && apt-get download -qq prometheus-alertmanager)
  dpkg -x "$scratch"/prometheus-alertmanager_*.deb "$scratch/unpacked"
  mkdir -p .tools
  rm -rf "$home"
  mv "$scratch/unpacked" "$home"
fi

# Debian's build does not start without its templates, and looks for them only here.
templates=/usr/share/prometheus/alertmanager
if [[ ! -e $templates/default.tmpl ]]; then
  install -D -m 644 -t "$templates" "$home$templates"/*.tmpl
fi

mkdir -p .tools/bin
ln -sfn ../alertmanager/usr/bin/prometheus-alertmanager .tools/bin/alertmanager
ln -sfn ../alertmanager/usr/bin/amtool .tools/bin/amtool
.tools/bin/alertmanager --version 2>&1 | sed -n 1p
