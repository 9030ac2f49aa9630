# One to five workers: 30% more while the queue is at 80 or above, two fewer at 40 or below.
apiVersion: tidelog/v1
kind: LaunchConfiguration
metadata: {name: worker}
spec:
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          command: [PYTHON, APP]
          ports: [{containerPort: 8000}]
          env:
            - {name: VERSION, value: v1}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
---
apiVersion: tidelog/v1
kind: AutoScalingGroup
metadata: {name: workers}
spec:
  launchConfigurationName: worker
  minSize: 1
  maxSize: 5
  defaultCooldown: 1
---
apiVersion: tidelog/v1
kind: ScalingPolicy
metadata: {name: grow}
spec:
  target: {kind: AutoScalingGroup, name: workers}
  adjustmentType: PercentChangeInCapacity
  scalingAdjustment: 30
---
apiVersion: tidelog/v1
kind: ScalingPolicy
metadata: {name: shrink}
spec:
  target: {kind: AutoScalingGroup, name: workers}
  adjustmentType: ChangeInCapacity
  scalingAdjustment: -2
---
apiVersion: tidelog/v1
kind: Alarm
metadata: {name: queue-busy}
spec:
  namespace: shop
  metricName: QueueDepth
  statistic: Average
  period: 1
  evaluationPeriods: 2
  comparisonOperator: GreaterThanOrEqualToThreshold
  threshold: 80
  alarmActions: [{policy: grow}]
---
apiVersion: tidelog/v1
kind: Alarm
metadata: {name: queue-quiet}
spec:
  namespace: shop
  metricName: QueueDepth
  statistic: Average
  period: 1
  evaluationPeriods: 2
  comparisonOperator: LessThanOrEqualToThreshold
  threshold: 40
  alarmActions: [{policy: shrink}]
