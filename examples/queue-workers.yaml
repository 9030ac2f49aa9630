# One to five workers that follow the depth of a queue, within seconds.
#
#   tidelog apply -f examples/queue-workers.yaml
#   tidelog publish QueueDepth 95 --metric-namespace shop    # a few times, a second apart
#   tidelog why asg/workers
#
# A busy queue takes the group through 1, 2, 3, 4, 5, and a quiet one back through 3 to 1.
apiVersion: tidelog/v1
kind: LaunchConfiguration
metadata: {name: worker}
spec:
  template:
    spec:
      containers:
        - name: worker
          command: [python3, -m, http.server, "$(PORT)", --bind, "$(HOST)"]
          ports: [{containerPort: 8000}]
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
