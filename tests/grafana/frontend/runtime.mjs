// Stands in for @grafana/runtime, which needs a running Grafana. Only exemplars would use it.
export function getDataSourceSrv() {
  throw new Error('there is no Grafana server here');
}
