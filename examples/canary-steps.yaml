# A canary behind the router. Apply it, change VERSION, apply it again, and watch:
#   tidelog rollout status rollout/shop
#   curl http://127.0.0.1:8080; curl -H 'X-Canary: yes' http://127.0.0.1:8080
#   tidelog rollout promote rollout/shop      (or abort)
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: app
          env: [{name: VERSION, value: v1}]
          command:
            - sh
            - -c
            - echo $(VERSION) > index.html && exec python3 -m http.server $(PORT) --bind $(HOST)
          ports: [{name: http, containerPort: 8000}]
          readinessProbe: {httpGet: {port: http}, periodSeconds: 1}
  strategy:
    canary:
      stableService: shop
      canaryService: shop-canary
      trafficRouting:
        managedRoutes: [{name: testers}]
      steps:
        - setWeight: 10
        - setHeaderRoute:
            name: testers
            match: [{headerName: X-Canary, headerValue: {exact: "yes"}}]
        - pause: {}
        - setWeight: 50
        - pause: {duration: 10s}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: shop-canary}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8081, targetPort: http}]
