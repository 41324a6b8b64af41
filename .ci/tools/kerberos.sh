#!/usr/bin/env bash
# The environment of deploy/kerberos.yml, in .tools/kerberos: a client with Kerberos, a KDC, and the tests' libraries.
set -euo pipefail

home="${XDG_CACHE_HOME:-$HOME/.cache}/lagexporter/kerberos-1"
if [[ ! -e $home/complete ]]; then
  rm -rf "$home"
  micromamba create --yes --quiet --prefix "$home" --file deploy/kerberos.yml
  touch "$home/complete"
fi

# The pinned versions, but for the client: its wheel would replace conda-forge's build.
uv export --quiet --no-hashes --no-emit-project --no-emit-package confluent-kafka |
  uv pip install --quiet --no-config --no-deps --python "$home/bin/python" --requirements -

mkdir -p .tools
ln -sfn "$home" .tools/kerberos
"$home/bin/python" -c 'import confluent_kafka; print("librdkafka", confluent_kafka.libversion()[0])'
