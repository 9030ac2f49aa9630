# A web server that keeps its CPU near 60% of what it asks for, with 1 to 20 pods.
#
#   tidelog simulate -f examples/busy-web.yaml --trace examples/a-day.csv \
#       --demand deploy/web --pod-capacity 50
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          command: [python3, -m, http.server, --bind, $(HOST), $(PORT)]
          ports: [{name: http, containerPort: 8000}]
          resources: {requests: {cpu: 500m}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 1
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
