// Stands in for @grafana/runtime, which needs a running Grafana.
export const config = { featureToggles: {} };

// Only exemplars would use it.
export function getDataSourceSrv() {
  throw new Error('there is no Grafana server here');
}
