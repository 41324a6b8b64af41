#!/usr/bin/env bash
# Prints the chart as plain manifests: deploy/kubernetes/render.sh >deploy/kubernetes/lagexporter.yaml
set -euo pipefail
cd "$(dirname "$0")"

echo "# Made from the Helm chart by render.sh. In your copy, set the image and the Kafka address."
# Without a namespace, so that `kubectl apply --namespace` decides, and without what only Helm keeps true.
helm template lagexporter ../helm/lagexporter --values values.yaml |
    grep -vE '^(# Source:|  namespace:| *(helm\.sh/chart|app\.kubernetes\.io/managed-by|checksum/config):|$)'
