# Give the same host to BRIDGE_PUBLIC_URL, in kustomization.yaml. No request needs a certain replica.
# The controller must pass WebSockets on, buffer no stream, and let a request wait for over a minute.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gateway
  # For ingress-nginx, which waits for 60 s by default. Other controllers ignore these.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
spec:
  tls:
    - hosts: [bridge.example.com]
      secretName: gateway-tls
  rules:
    - host: bridge.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: gateway
                port: {name: http}
