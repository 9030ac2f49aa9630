# A Heat template: one to three web servers, that follow their CPU or a signal.
#
#   tidelog apply -f examples/machine-image.yaml -f examples/heat.yaml --stack blog
#   tidelog describe stack blog
#   curl -X POST "$(tidelog get stack blog -o json | jq -r .status.outputs.grow_url)"
#   tidelog delete stack blog
heat_template_version: 2021-04-16
description: Web servers that follow their CPU
parameters:
  image: {type: string, default: debian-12}
resources:
  web:
    type: OS::Heat::AutoScalingGroup
    properties:
      min_size: 1
      max_size: 3
      cooldown: 30
      resource:
        type: OS::Nova::Server
        properties:
          image: {get_param: image}
          metadata: {metering.server_group: {get_param: OS::stack_id}}
          user_data: Hello from Heat
  grow:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
  shrink:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: -1
  busy:
    type: OS::Aodh::GnocchiAggregationByResourcesAlarm
    properties:
      <<: &cpu
        metric: cpu_util
        aggregation_method: mean
        granularity: 10
        evaluation_periods: 2
        resource_type: instance
        query: {list_join: ["", [{"=": {server_group: {get_param: OS::stack_id}}}]]}
      comparison_operator: gt
      threshold: 70
      alarm_actions: [{get_attr: [grow, signal_url]}]
  idle:
    type: OS::Aodh::GnocchiAggregationByResourcesAlarm
    properties:
      <<: *cpu
      comparison_operator: lt
      threshold: 20
      alarm_actions: [{get_attr: [shrink, signal_url]}]
outputs:
  grow_url: {value: {get_attr: [grow, signal_url]}}
  size: {value: {get_attr: [web, current_size]}}
