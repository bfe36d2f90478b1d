apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kilowatch-redis
spec:
  serviceName: kilowatch-redis
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: kilowatch
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8.2
          command: [redis-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --save
            - ""
            - --maxmemory
            - 8gb
            - --maxmemory-policy
            - noeviction
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: kilowatch, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            initialDelaySeconds: 10
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli ping | grep -q PONG"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 9Gi}
            # Rewriting the append-only file takes memory beyond maxmemory.
            limits: {cpu: "2", memory: 12Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 32Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: kilowatch-redis
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: kilowatch
    app.kubernetes.io/component: redis
  ports:
    - {name: redis, port: 6379}
