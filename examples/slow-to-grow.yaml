# Workers that fall behind their queue. docs/incident.md finds out why.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer}
spec:
  selector: {matchLabels: {app: mailer}}
  template:
    metadata: {labels: {app: mailer}}
    spec:
      containers: [{name: mailer, command: [sleep, "86400"]}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: mailer}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: mailer}
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric: {name: QueueDepth}
        target: {type: AverageValue, averageValue: 10}
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 600}]
