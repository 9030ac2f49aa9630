"""Every field that a `deploy` token may set, by the name of its struct in the model.

A kind or a field that is not here is refused, unless it has its default. So list a new one only
if no value of it reaches the host or another namespace, or give it a check in specs.py.
"""

_WORKLOAD = "size min_ready_seconds default_cooldown default_warmup"
_GROUP = f"""{_WORKLOAD} template launch_configuration selector zones health_check suspended
    termination_policies protects_new_pods guards_deletion pod_labels readiness_probe
    launch_template update_policy"""
_IDENTITY = "run_as_user run_as_group run_as_non_root seccomp_profile"
_ALARM = """actions_enabled alarm_actions ok_actions insufficient_data_actions alarm_description
    repeat_actions"""
_SCALE_DOWN = """scale_down_delay_seconds scale_down_delay_revision_limit
    abort_scale_down_delay_seconds max_unavailable"""

_PODS = {
    "TemplateSpec": "template",
    "PodTemplate": "spec metadata pins",
    "Pins": "config images",
    "PinnedConfig": "source data binary_data secret_reference",
    "PodMetadata": "labels annotations",
    "PodSpec": """containers init_containers volumes restart_policy node_name node_selector
        termination_grace_period_seconds image_pull_secrets security_context hostname subdomain
        service_account_name""",
    "Container": """name image image_pull_policy command args working_dir ports env env_from
        resources volume_mounts startup_probe readiness_probe liveness_probe lifecycle
        security_context restart_policy""",
    "Port": "container_port name protocol",
    "EnvVar": "name value value_from",
    "EnvSource": "config_map_key_ref secret_key_ref field_ref resource_field_ref",
    "EnvFrom": "prefix config_map_ref secret_ref",
    "KeyRef": "name key optional",
    "NameRef": "name optional",
    "FieldRef": "field_path",
    "ResourceFieldRef": "resource container_name divisor",
    "Resources": "requests limits",
    "Probe": """exec http_get tcp_socket grpc initial_delay_seconds period_seconds timeout_seconds
        success_threshold failure_threshold termination_grace_period_seconds""",
    "Exec": "command",
    "HttpGet": "port path scheme http_headers",
    "Header": "name value",
    "TcpSocket": "port",
    "Grpc": "port service",
    "Lifecycle": "pre_stop",
    "Hook": "exec http_get sleep",
    "Sleep": "seconds",
    "SecurityContext": f"""{_IDENTITY} read_only_root_filesystem allow_privilege_escalation
        capabilities""",
    "PodSecurityContext": f"{_IDENTITY} supplemental_groups fs_group",
    "SeccompProfile": "type",
    "Capabilities": "add drop",
    "MachineSpec": "image_id instance_type user_data user_data_secret_name",
    "LaunchTemplateSpec": "versions default_version last_number",
    "LaunchTemplateVersion": "number data description created aws_unused",
}
_STORAGE = {
    "VolumeMount": "name mount_path sub_path read_only",
    "Volume": """name empty_dir config_map secret files persistent_volume_claim projected
        downward_api""",
    "EmptyDir": "",
    "ConfigMapVolume": "name items default_mode optional",
    "SecretVolume": "secret_name items default_mode optional",
    "KeyToPath": "key path mode",
    "ProjectedVolume": "sources default_mode",
    "Projection": "config_map secret downward_api",
    "KeysProjection": "name items optional",
    "DownwardProjection": "items",
    "DownwardVolume": "items default_mode",
    "DownwardFile": "path field_ref resource_field_ref mode",
    "ClaimVolume": "claim_name read_only",
    "ClaimSpec": "access_modes storage storage_class_name volume_name",
    "ClaimTemplate": "name spec labels annotations",
}
_WORKLOADS = {
    "GroupSpec": _GROUP,
    "LaunchTemplateRef": "launch_template_name version",
    "UpdatePolicy": "min_instances_in_service max_batch_size pause_time",
    "HealthCheck": "grace readiness",
    "Resize": "desired minimum maximum",
    "Selector": "match_labels match_expressions",
    "Requirement": "key operator values",
    "StatefulSetSpec": f"""{_GROUP} service_name claim_templates pod_management_policy
        update_strategy partition first_ordinal revision_history_limit""",
    "JobSpec": """template completions parallelism completion_mode backoff_limit
        active_deadline_seconds ttl_seconds_after_finished suspend""",
    "JobTemplate": "spec metadata",
    "CronJobSpec": """schedule job_template time_zone concurrency_policy starting_deadline_seconds
        suspend successful_jobs_history_limit failed_jobs_history_limit""",
    "DeploymentSpec": f"""{_WORKLOAD} template selector strategy revision_history_limit
        progress_deadline_seconds progress_deadline_abort paused paused_by_command restart_at
        rollback_window workload_ref successful_runs_kept unsuccessful_runs_kept
        explicit_rolling_update""",
    "WorkloadRef": "name api_version kind scale_down",
}
_ROLLOUTS = {
    "RollingUpdate": "max_surge max_unavailable",
    "Recreate": "",
    "Canary": f"""{_SCALE_DOWN} steps analysis max_surge stable_service canary_service
        traffic_routing dynamic_stable_scale min_pods_per_replica_set replica_progress_threshold
        stable_metadata canary_metadata""",
    "BlueGreen": f"""{_SCALE_DOWN} active_service preview_service preview_replica_count
        auto_promotion_enabled auto_promotion_seconds pre_promotion_analysis
        post_promotion_analysis active_metadata preview_metadata""",
    "Step": "set_weight set_canary_scale set_header_route pause analysis",
    "CanaryScale": "replicas weight match_traffic_weight",
    "HeaderRoute": "name matches",
    "HeaderMatch": "header how value",
    "Wait": "duration",
    "TrafficRouting": "managed_routes max_traffic_weight root_service",
    "ManagedRoute": "name",
    "Threshold": "type value",
    "AnalysisRequest": """templates args starting_step dry_run measurement_retention
        analysis_run_metadata tidelog""",
    "AnalysisTemplateSpec": "metrics templates args dry_run measurement_retention",
    "TemplateRef": "template_name cluster_scope",
    "Metric": """name provider success_condition failure_condition initial_delay interval count
        failure_limit inconclusive_limit consecutive_error_limit consecutive_success_limit""",
    "Provider": "job tidelog",
    "Job": "spec",
    "Builtin": """service canary_service error_tolerance latency_percentile latency_factor
        latency_slack timeout low_traffic""",
    "LowTraffic": "after error_tolerance",
    "Argument": "name value value_from",
    "ArgumentSource": "secret_key_ref field_ref pod_template_hash_value",
    "RolloutField": "field_path",
    "DryRun": "metric_name",
    "Retention": "metric_name limit",
}
_SCALING = {
    "Target": "kind name",
    "AlarmSpec": f"""{_ALARM} metric_name period evaluation_periods comparison_operator threshold
        statistic extended_statistic evaluate_low_sample_count_percentile namespace dimensions unit
        datapoints_to_alarm treat_missing_data evaluation_rule""",
    "CompositeSpec": f"{_ALARM} alarm_rule",
    "Action": "policy target",
    "AutoscalerSpec": "target bounds metrics behavior activation",
    "Activation": "min_replicas thresholds",
    "Bounds": "minimum maximum",
    "MetricTarget": """source name basis target container selector namespace unit statistic period
        of_limit""",
    "Behavior": "scale_up scale_down",
    "ScalingRules": """stabilization_window_seconds select_policy policies tolerance
        always_allowed_size""",
    "Rate": "type value period_seconds",
    "PolicySpec": """target adjustment_type scaling_adjustment step_adjustments
        target_tracking_configuration min_adjustment_magnitude zero_shrinks metric_aggregation_type
        cooldown estimated_instance_warmup min_replicas max_replicas enabled
        forecast_configuration""",
    "ForecastConfiguration": """metric pod_capacity short_at_most start_delay per_pod dimensions
        time_zone""",
    "StepAdjustment": "metric_interval_lower_bound metric_interval_upper_bound scaling_adjustment",
    "Tracking": """target_value predefined_metric_specification customized_metric_specification
        disable_scale_in scale_in_cooldown""",
    "PredefinedMetric": "predefined_metric_type",
    "CustomizedMetric": "metric_name namespace dimensions statistic unit period",
    "ScheduleSpec": """target start_time end_time recurrence time_zone desired_capacity min_size
        max_size""",
    "MetricSourceSpec": """redis cron secret_name interval metric_name namespace dimensions unit
        value_from fallback""",
    "RedisQueue": "address list stream group count database tls insecure",
    "CronWindow": "start end value time_zone",
    "ValueFrom": "secret_key_ref config_map_key_ref env_ref",
    "EnvRef": "workload name container",
    "Fallback": "failure_threshold value",
}
_NETWORK_AND_CONFIG = {
    "ServiceSpec": "selector ports service_type headless",
    "ServicePort": "port name target_port node_port app_protocol",
    "IngressSpec": "rules tls class_name",
    "IngressRule": "host paths",
    "IngressPath": "path path_type backend",
    "IngressBackend": "service port",
    "IngressTls": "hosts secret_name",
    "NamespaceSpec": "",
    "ConfigMapSpec": "data binary_data",
    "SecretSpec": "keys reference secret_type issued",
    "Issued": "directory hosts not_before not_after",
    "StackSpec": "format description parameters resources skipped outputs",
    "Member": "kind name target retained",
    "Output": "value description export message",
}
ALLOWED = {
    struct: frozenset(names.split())
    for area in (_PODS, _STORAGE, _WORKLOADS, _ROLLOUTS, _SCALING, _NETWORK_AND_CONFIG)
    for struct, names in area.items()
}

CALLS_OUT = "a request from the host, which can reach any address"
_WEBHOOK = "a webhook, which can reach any address from the host"
REFUSED = {
    "Volume.host_path": "a hostPath",
    "SecurityContext.privileged": "a privileged container",
    "HttpGet.host": CALLS_OUT,
    "TcpSocket.host": CALLS_OUT,
    "Action.webhook": _WEBHOOK,
    "Provider.prometheus": CALLS_OUT,
    "Provider.web": CALLS_OUT,
    "IngressSpec.default_backend": "the requests for every host that has no Ingress",
    "MetricSourceSpec.prometheus": CALLS_OUT,
    "MetricSourceSpec.jet_stream": CALLS_OUT,
    "MetricSourceSpec.http": CALLS_OUT,
    "MetricSourceSpec.rabbitmq": CALLS_OUT,
    "NotificationSpec": _WEBHOOK,
    "SettingsSpec": "the settings of every namespace",
    "TokenSpec": "a token",
}
"""What the error says of the kinds and fields that are left out on purpose."""

_ANNOTATIONS = """aliases auto-rollback aws-name aws-tags aws-unused depends-on drain-timeout
    dry-run from-cronjob host-port image-id pin restart scrape-interval stack sticky user"""
ALLOWED_ANNOTATIONS = frozenset(f"tidelog.io/{name}" for name in _ANNOTATIONS.split())
"""Of Tidelog's own annotations. Those of other tools reach nothing outside the namespace."""
