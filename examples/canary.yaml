# A canary that judges itself, by the errors and latency that the router sees.
#
#   tidelog apply -f examples/canary.yaml
#   tidelog get service shop                                   # its address
#   curl -s 'http://127.0.0.1:8080/?[1-1000000]' > /dev/null   # in another terminal: traffic
#
# Set FAILURE_RATE to "0.2" and apply it again: the release is rolled back within seconds, and
# `tidelog why rollout/shop` gives the figures. Set it back, and change VERSION: that is promoted.
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8080, targetPort: 8000}]
---
apiVersion: v1
kind: Service
metadata: {name: shop-canary}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8081, targetPort: 8000}]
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
      stableService: shop
      canaryService: shop-canary
      trafficRouting: {}
      steps:
        - setWeight: 50
        - analysis: {}  # With no template, it compares the two versions.
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          ports: [{containerPort: 8000}]
          env:
            - {name: VERSION, value: v1}
            - {name: FAILURE_RATE, value: "0"}
          command:
            - python3
            - -c
            - |
              import os, random
              from http.server import BaseHTTPRequestHandler
              from socketserver import ThreadingTCPServer

              class Shop(BaseHTTPRequestHandler):
                  def do_GET(self):
                      fails = random.random() < float(os.environ["FAILURE_RATE"])
                      self.send_response(500 if fails else 200)
                      self.end_headers()
                      self.wfile.write(os.environ["VERSION"].encode())

              ThreadingTCPServer((os.environ["HOST"], int(os.environ["PORT"])), Shop).serve_forever()
