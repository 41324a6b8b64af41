#!/usr/bin/env bash
# Helm, a Kubernetes API server with etcd, and kubectl: tests/deploy validates the chart against them.
set -euo pipefail

prefix="${XDG_CACHE_HOME:-$HOME/.cache}/lagexporter/kubernetes-1"
if [ ! -e "$prefix/complete" ]; then
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
        'kubernetes-helm=4' 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd
    touch "$prefix/complete"
fi

mkdir -p .tools/bin
for program in helm kube-apiserver kubectl etcd; do
    ln -sf "$prefix/bin/$program" .tools/bin/
done
