apiVersion: apps/v1
kind: Deployment
metadata:
  name: kilowatch-worker
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: kilowatch
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      # Service links would add KILOWATCH_* variables, which the worker refuses as unknown settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example.org/kilowatch:0.1.0
          args: [run]
          envFrom:
            - secretRef: {name: kilowatch}
          env:
            - name: KILOWATCH_CONFIG
              value: /etc/kilowatch/kilowatch.toml
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: kilowatch, key: REDIS_PASSWORD}
            - name: KILOWATCH_STORE__URL
              value: redis://:$(REDIS_PASSWORD)@kilowatch-redis:6379
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/kilowatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: kilowatch}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
---
# For Prometheus, which must also reach a worker that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: kilowatch-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: kilowatch
    app.kubernetes.io/component: worker
  ports:
    - {name: metrics, port: 9464}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kilowatch-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kilowatch
      app.kubernetes.io/component: worker
