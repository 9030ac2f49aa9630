# What any virtual machine's image runs here, unless a MachineImage has that image's own id as its
# name. This one serves the folder that holds its UserData.
apiVersion: tidelog/v1
kind: MachineImage
metadata: {name: default}
spec:
  template:
    spec:
      containers:
        - name: web
          command: [python3, -m, http.server, "$(PORT)", --bind, "$(HOST)", -d, tidelog-user-data]
          ports: [{containerPort: 8000}]
