# docs/how-to/deployment.md has the secrets to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: interrupt-bridge

resources:
  - redis.yaml # Leave it out if you have a Redis.
  - worker.yaml
  - gateway.yaml
  # - ingress.yaml # Phones and `connect` need it. Put your host name in it.
  # - notify.yaml # It needs the secret `notify`.

images:
  - name: interrupt-bridge
    newName: registry.example.com/interrupt-bridge
    newTag: "1"

# Any BRIDGE_* or OTEL_* setting that is no secret. A change here restarts the pods.
configMapGenerator:
  - name: settings
    literals:
      - BRIDGE_STREAM=runtime-events
      # - BRIDGE_PUBLIC_URL=https://bridge.example.com
      # - OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.monitoring:4318
