# Change VERSION and apply this again, for a rolling update.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          command: [PYTHON, APP]
          ports: [{containerPort: 8000}]
          env:
            - {name: VERSION, value: v1}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
