# Change VERSION and apply this again. Send it requests: they are what the canary is judged by.
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8080, targetPort: 8000}]
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  strategy:
    canary:
      steps:
        - setWeight: 50
        - analysis: {}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          command: [PYTHON, APP]
          ports: [{containerPort: 8000}]
          env:
            - {name: VERSION, value: v1}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
