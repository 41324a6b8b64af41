# Stand-ins for the Prometheus Operator's definitions, written for these tests.
# They know only the fields that the chart and its scenarios use, so strict validation refuses any other.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicemonitors.monitoring.coreos.com
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [selector, endpoints]
              properties:
                namespaceSelector:
                  type: object
                  properties:
                    matchNames: &strings {type: array, items: {type: string}}
                sampleLimit: {type: integer, format: int64}
                targetLabels: *strings
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                endpoints:
                  type: array
                  items:
                    type: object
                    properties:
                      port: {type: string}
                      path: {type: string}
                      scheme: {type: string, enum: [http, https]}
                      interval: &duration {type: string, pattern: '^(\d+h)?(\d+m)?(\d+s)?(\d+ms)?$'}
                      scrapeTimeout: *duration
                      tlsConfig:
                        type: object
                        properties:
                          serverName: {type: string}
                          ca:
                            type: object
                            properties:
                              secret: {type: object, properties: {name: {type: string}, key: {type: string}}}
                      relabelings: &relabelings
                        type: array
                        items:
                          type: object
                          properties:
                            action: {type: string, enum: [replace, keep, drop]}
                            sourceLabels: *strings
                            regex: {type: string}
                            targetLabel: {type: string}
                            replacement: {type: string}
                      metricRelabelings: *relabelings
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: prometheusrules.monitoring.coreos.com
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PrometheusRule, plural: prometheusrules}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                groups:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1}
                      interval: &span {type: string, pattern: '^(\d+d)?(\d+h)?(\d+m)?(\d+s)?$'}
                      rules:
                        type: array
                        items:
                          type: object
                          required: [expr]
                          properties:
                            alert: {type: string}
                            record: {type: string}
                            expr: {type: string}
                            for: *span
                            keep_firing_for: *span
                            labels: &texts {type: object, additionalProperties: {type: string}}
                            annotations: *texts
