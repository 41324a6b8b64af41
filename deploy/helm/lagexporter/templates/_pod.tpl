{{/* The pod of both the Deployment and the StatefulSet. */}}
{{- define "lagexporter.pod" -}}
{{- $sharded := gt (int .Values.shards) 1 -}}
{{- $name := include "lagexporter.fullname" . -}}
{{- $stateInPod := and (ne (include "lagexporter.keepsState" .) "") (not (include "lagexporter.claimsState" .)) -}}
{{- /* Without this, an emptyDir keeps the cluster autoscaler from removing the node. */ -}}
{{- $evictable := ternary (dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "lagexporter-state") dict $stateInPod -}}
metadata:
  labels:
    {{- include "lagexporter.labelsWith" (list . .Values.podLabels) | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (include "lagexporter.checksum" .)) .Values.podAnnotations $evictable | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "lagexporter.serviceAccountName" . | quote }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  containers:
    - name: lagexporter
      image: {{ include "lagexporter.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      {{- if $sharded }}
      # Pod N runs shard N modulo the count. Kubernetes reads $$ as $.
      command:
        - /bin/sh
        - -c
        - |
          {{- if and (gt (int .Values.replicas) 1) (include "lagexporter.asksPeer" .) }}
          twin=$$(( ($${POD_NAME##*-} + {{ int .Values.shards }}) % {{ mul .Values.shards .Values.replicas }} ))
          export LAGEXPORTER_STATE__FROM=http://{{ $name }}-$$twin.{{ $name }}-pods:{{ int .Values.port }}
          {{- end }}
          exec lagexporter --shard.index=$$(( $${POD_NAME##*-} % {{ int .Values.shards }} )) "$$@"
        - lagexporter
      {{- end }}
      args:
        - --web.listen-address=:{{ int .Values.port }}
        {{- if $sharded }}
        - --shard.count={{ int .Values.shards }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        # A variable, so that `kubectl exec ... -- lagexporter check` has the same settings.
        - name: LAGEXPORTER_CONFIG__FILE
          value: /etc/lagexporter/config/lagexporter.yml
        {{- if include "lagexporter.setsState" (list . "file") }}
        - name: LAGEXPORTER_STATE__FILE
          value: /var/lib/lagexporter/state.json
        {{- end }}
        {{- if and (not $sharded) (include "lagexporter.asksPeer" .) }}
        # Until a new pod is ready, the Service leads to the one that it replaces.
        - name: LAGEXPORTER_STATE__FROM
          value: http://{{ $name }}:{{ int .Values.service.port }}
        {{- end }}
        {{- if $sharded }}
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        {{- end }}
        {{- with .Values.existingSecret }}
        {{- if and .name .usernameKey }}
        - name: LAGEXPORTER_SASL__USERNAME
          valueFrom:
            secretKeyRef:
              name: {{ quote .name }}
              key: {{ quote .usernameKey }}
        {{- end }}
        {{- if .name }}
        # A file, so that a new password needs no restart.
        - name: LAGEXPORTER_SASL__PASSWORD_FILE
          value: /etc/lagexporter/sasl/password
        {{- end }}
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.extraEnvFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: metrics
          containerPort: {{ int .Values.port }}
      startupProbe:
        {{- include "lagexporter.probe" (list . "/healthz") | nindent 8 }}
        {{- toYaml .Values.probes.startup | nindent 8 }}
      livenessProbe:
        {{- include "lagexporter.probe" (list . "/healthz") | nindent 8 }}
        {{- toYaml .Values.probes.liveness | nindent 8 }}
      readinessProbe:
        {{- include "lagexporter.probe" (list . "/-/ready") | nindent 8 }}
        {{- toYaml .Values.probes.readiness | nindent 8 }}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      volumeMounts:
        {{- /* The whole folder: Kubernetes never updates a subPath mount, so nothing would reload. */}}
        - name: config
          mountPath: /etc/lagexporter/config
          readOnly: true
        {{- /* Beside the settings file, so that the same `include` works in a pod and in a repository. */}}
        {{- range $team, $_ := .Values.teamConfigMaps }}
        - name: team-{{ $team }}
          mountPath: /etc/lagexporter/config/teams/{{ $team }}
          readOnly: true
        {{- end }}
        {{- if include "lagexporter.keepsState" . }}
        - name: lagexporter-state
          mountPath: /var/lib/lagexporter
        {{- end }}
        {{- if .Values.existingSecret.name }}
        - name: sasl
          mountPath: /etc/lagexporter/sasl
          readOnly: true
        {{- end }}
        {{- range $index, $name := .Values.secretMounts }}
        - name: secret-{{ $index }}
          mountPath: /etc/lagexporter/secrets/{{ $name }}
          readOnly: true
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- with .Values.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "lagexporter.fullname" . }}
    {{- range $team, $name := .Values.teamConfigMaps }}
    - name: team-{{ $team }}
      configMap:
        name: {{ quote $name }}
        optional: true
    {{- end }}
    {{- if $stateInPod }}
    - name: lagexporter-state
      emptyDir: {}
    {{- end }}
    {{- if .Values.existingSecret.name }}
    - name: sasl
      secret:
        secretName: {{ quote .Values.existingSecret.name }}
        items:
          - key: {{ quote .Values.existingSecret.passwordKey }}
            path: password
    {{- end }}
    {{- range $index, $name := .Values.secretMounts }}
    - name: secret-{{ $index }}
      secret:
        secretName: {{ quote $name }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if .Values.affinity }}
  affinity:
    {{- toYaml .Values.affinity | nindent 4 }}
  {{- else if or $sharded (gt (int .Values.replicas) 1) }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "lagexporter.selectorLabels" . | nindent 16 }}
  {{- end }}
  {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "topologySpreadConstraints" "priorityClassName" }}
  {{- with get $.Values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end -}}
