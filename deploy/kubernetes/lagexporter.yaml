# Made from the Helm chart by render.sh. In your copy, set the image and the Kafka address.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "lagexporter"
  labels:
    app.kubernetes.io/instance: lagexporter
    app.kubernetes.io/name: lagexporter
    app.kubernetes.io/version: 0.3.0
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lagexporter
  labels:
    app.kubernetes.io/instance: lagexporter
    app.kubernetes.io/name: lagexporter
    app.kubernetes.io/version: 0.3.0
data:
  lagexporter.yml: |
    kafka:
      server:
      - kafka:9092
---
apiVersion: v1
kind: Service
metadata:
  name: lagexporter
  labels:
    app.kubernetes.io/instance: lagexporter
    app.kubernetes.io/name: lagexporter
    app.kubernetes.io/version: 0.3.0
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: "lagexporter"
    app.kubernetes.io/instance: "lagexporter"
  ports:
    - name: metrics
      port: 9308
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lagexporter
  labels:
    app.kubernetes.io/instance: lagexporter
    app.kubernetes.io/name: lagexporter
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: "lagexporter"
      app.kubernetes.io/instance: "lagexporter"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: lagexporter
        app.kubernetes.io/name: lagexporter
        app.kubernetes.io/version: 0.3.0
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: lagexporter-state
    spec:
      serviceAccountName: "lagexporter"
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65534
        runAsGroup: 65534
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: lagexporter
          image: "registry.example.com/lagexporter:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - --web.listen-address=:9308
          env:
            # A variable, so that `kubectl exec ... -- lagexporter check` has the same settings.
            - name: LAGEXPORTER_CONFIG__FILE
              value: /etc/lagexporter/config/lagexporter.yml
            - name: LAGEXPORTER_STATE__FILE
              value: /var/lib/lagexporter/state.json
            # Until a new pod is ready, the Service leads to the one that it replaces.
            - name: LAGEXPORTER_STATE__FROM
              value: http://lagexporter:9308
          ports:
            - name: metrics
              containerPort: 9308
          startupProbe:
            httpGet:
              path: /healthz
              port: metrics
              scheme: HTTP
            failureThreshold: 60
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
              scheme: HTTP
            failureThreshold: 3
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet:
              path: /-/ready
              port: metrics
              scheme: HTTP
            failureThreshold: 3
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: config
              mountPath: /etc/lagexporter/config
              readOnly: true
            - name: lagexporter-state
              mountPath: /var/lib/lagexporter
      volumes:
        - name: config
          configMap:
            name: lagexporter
        - name: lagexporter-state
          emptyDir: {}
