# The secret `notify` holds BRIDGE_NOTIFY_URL, or BRIDGE_WEBHOOK_URL and BRIDGE_WEBHOOK_SECRET.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notify
spec:
  replicas: 1
  selector:
    matchLabels: {app: notify}
  template:
    metadata:
      labels: {app: notify}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: notify
          image: interrupt-bridge
          args: [notify]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: tracing, optional: true}
            - secretRef: {name: notify}
          env:
            - name: BRIDGE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: redis, key: url}
          ports:
            - {name: http, containerPort: 8083}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
