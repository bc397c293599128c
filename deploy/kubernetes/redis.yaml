# One Redis with an append-only file. For failover, bring your own Sentinel or Cluster.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: docker.io/library/redis:8-alpine
          workingDir: /data
          # The settings arrive on standard input, which keeps the password off every command line.
          # The memory limit leaves room for the worker's writes past maxmemory, and for a rewrite.
          command:
            - sh
            - -c
            - |
              if [ "${#REDISCLI_AUTH}" -lt 16 ]; then
                echo "The password needs 16 characters or more, as from openssl rand -hex 24" >&2
                exit 1
              fi
              if [ -e appendonly.aof -a -d appendonlydir ] || [ -e dump.rdb -a ! -e appendonly.aof -a ! -d appendonlydir ]; then
                echo "Redis would ignore the backup: leave it alone in /data, named appendonly.aof" >&2
                exit 1
              fi
              exec redis-server - <<END
              appendonly yes
              appendfsync always
              maxmemory 1gb
              maxmemory-policy noeviction
              requirepass "$REDISCLI_AUTH"
              $REDIS_USERS
              END
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: redis, key: password}
            - name: REDIS_USERS
              valueFrom:
                secretKeyRef: {name: redis, key: users, optional: true}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -qx PONG]
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {memory: 2Gi}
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
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
