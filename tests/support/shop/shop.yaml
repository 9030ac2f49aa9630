apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: db}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
        - name: app
          image: tidelog-test-shop:1
          command: [postgres, --work_mem=4MB]
          ports: [{containerPort: 5432}]
          readinessProbe: {exec: {command: [pg_isready]}, timeoutSeconds: 10}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: db}}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers:
        - name: app
          image: tidelog-test-shop:1
          command: [redis-server, --protected-mode, "no", --save, ""]
          ports: [{containerPort: 6379}]
---
apiVersion: v1
kind: Service
metadata: {name: cache}
spec:
  selector: {app: cache}
  ports: [{port: 6379}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: urls}
data:
  DATABASE_URL: postgresql://db:5432
  REDIS_URL: redis://cache.default.svc.cluster.local:6379
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: tidelog-test-shop:1
          command: [python3, /app.py, web]
          envFrom: [{configMapRef: {name: urls}}]
          ports: [{containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      containers:
        - name: app
          image: tidelog-test-shop:1
          command: [python3, /app.py, worker]
          envFrom: [{configMapRef: {name: urls}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: writer}
spec:
  selector: {matchLabels: {app: writer}}
  template:
    metadata: {labels: {app: writer}}
    spec:
      containers:
        - name: app
          image: tidelog-test-shop:1
          command: [python3, /app.py, writer]
          envFrom: [{configMapRef: {name: urls}}]
