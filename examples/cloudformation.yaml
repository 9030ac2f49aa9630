# A CloudFormation template: one to three web servers behind a load balancer, that follow a queue.
#
#   tidelog apply -f examples/machine-image.yaml
#   tidelog apply -f examples/cloudformation.yaml --stack shop -p Greeting=hello
#   tidelog get stacks
#   tidelog publish QueueDepth 95 --metric-namespace shop    # a few times, a second apart
#   tidelog delete stack shop
AWSTemplateFormatVersion: 2010-09-09
Description: Web servers that follow a queue
Parameters:
  Greeting: {Type: String}
  MaxSize: {Type: Number, Default: 3, MinValue: 1}
Resources:
  Launch:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: ami-0123456789abcdef0
        UserData:
          Fn::Base64: !Sub "${Greeting} from ${AWS::StackName}"
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      LaunchTemplate:
        LaunchTemplateId: !Ref Launch
        Version: !GetAtt Launch.LatestVersionNumber
      MinSize: "1"
      MaxSize: !Ref MaxSize
      Cooldown: "1"
      LoadBalancerNames: [!Ref Front]
  Front:
    Type: AWS::ElasticLoadBalancing::LoadBalancer
    Properties:
      Listeners: [{LoadBalancerPort: 8080, InstancePort: 80, Protocol: HTTP}]
      HealthCheck: {Target: "HTTP:80/", Interval: 5, Timeout: 2, UnhealthyThreshold: 2}
  Grow:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: !Ref Group
      AdjustmentType: ChangeInCapacity
      ScalingAdjustment: 1
  Busy:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: shop
      MetricName: QueueDepth
      Statistic: Average
      Period: 1
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 80
      AlarmActions: [!Ref Grow]
Outputs:
  URL:
    Value: !Sub http://${Front.DNSName}/user-data
