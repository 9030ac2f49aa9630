# Workers that sleep while a Redis list is empty. It needs redis-server and redis-cli.
#
#   tidelog apply -f examples/redis-workers.yaml
#   tidelog exec deploy/redis -- sh -c 'redis-cli -h $HOST -p $PORT rpush jobs $(seq 100)'
#   tidelog get hpa --watch
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      containers:
        - name: redis
          command: [redis-server, --bind, $(HOST), --port, $(PORT), --save, ""]
          ports: [{containerPort: 6379}]
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6379, appProtocol: tcp}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 0
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      containers:
        - name: worker
          command:
            - sh
            - -c
            - while sleep 0.3; do redis-cli -h $REDIS_SERVICE_HOST -p $REDIS_SERVICE_PORT lpop jobs; done
---
apiVersion: tidelog/v1
kind: MetricSource
metadata: {name: jobs}
spec:
  redis: {address: "redis:6379", list: jobs}
  interval: 1s
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: worker}
spec:
  scaleTargetRef: {kind: Deployment, name: worker}
  minReplicas: 0
  maxReplicas: 4
  metrics:
    - type: External
      external: {metric: {name: jobs}, target: {type: AverageValue, averageValue: 20}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 5}
