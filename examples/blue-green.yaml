# Blue/green. Apply it, change VERSION, and apply it again. The new version answers on
# blog-preview (see `tidelog get svc`), and users get it on `tidelog rollout promote rollout/blog`.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: blog}
spec:
  replicas: 2
  selector:
    matchLabels: {app: blog}
  template:
    metadata:
      labels: {app: blog}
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
    blueGreen:
      activeService: blog
      previewService: blog-preview
      autoPromotionEnabled: false
---
apiVersion: v1
kind: Service
metadata: {name: blog}
spec:
  selector: {app: blog}
  ports: [{name: http, port: 8090, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: blog-preview}
spec:
  selector: {app: blog}
  ports: [{name: http, port: 8091, targetPort: http}]
