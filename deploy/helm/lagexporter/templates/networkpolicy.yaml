{{- if (.Values.networkPolicy).enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $ownPods := list (dict "podSelector" (dict "matchLabels" (include "lagexporter.selectorLabels" . | fromYaml))) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lagexporter.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "lagexporter.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "lagexporter.selectorLabels" . | nindent 6 }}
  policyTypes:
    - Ingress
    {{- if $policy.egress }}
    - Egress
    {{- end }}
  ingress:
    {{- with $policy.ingress }}
    {{- toYaml . | nindent 4 }}
    {{- if include "lagexporter.keepsState" $ }}
    # A new pod takes the state from a running one.
    - from: {{ toJson $ownPods }}
      ports:
        - port: metrics
    {{- end }}
    {{- else }}
    - ports:
        - port: metrics
    {{- end }}
  {{- with $policy.egress }}
  egress:
    # Brokers advertise names, so rules without DNS would cut the exporter off.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
    {{- if include "lagexporter.keepsState" $ }}
    # A new pod takes the state from a running one.
    - to: {{ toJson $ownPods }}
      ports:
        - port: metrics
    {{- end }}
  {{- end }}
{{- end }}
