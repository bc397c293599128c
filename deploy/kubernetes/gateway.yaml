# A2A, the inbox, the API with `connect`'s WebSocket, and Web Push. It also applies the policy.
# It speaks plain HTTP: ingress.yaml puts TLS in front.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: interrupt-bridge
          args: [gateway]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: tracing, optional: true}
          env:
            - name: BRIDGE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: redis, key: url}
            - name: BRIDGE_GATEWAY_TOKEN
              valueFrom:
                # With named tokens, it needs no other.
                secretKeyRef: {name: gateway, key: token, optional: true}
          ports:
            - {name: http, containerPort: 8000}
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
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app: gateway}
  ports:
    - {name: http, port: 8000, targetPort: http}
