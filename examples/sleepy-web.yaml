# A web server that sleeps after ten idle seconds, wakes on a request, and grows with its traffic.
#
#   tidelog apply -f examples/sleepy-web.yaml
#   tidelog get hpa -w
#   curl http://127.0.0.1:8080/     # `tidelog get svc` has the address, if 8080 was taken
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sleepy
spec:
  selector:
    matchLabels: {app: sleepy}
  template:
    metadata:
      labels: {app: sleepy}
    spec:
      containers:
        - name: web
          command: [python3, -m, http.server, --bind, $(HOST), $(PORT)]
          ports: [{name: http, containerPort: 8000}]
---
apiVersion: v1
kind: Service
metadata:
  name: sleepy
spec:
  selector: {app: sleepy}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sleepy
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sleepy}
  minReplicas: 0
  maxReplicas: 5
  metrics:
    - type: Pods
      pods:
        metric: {name: requests_per_second}
        target: {type: AverageValue, averageValue: 50}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 10}
