"""The fields that do not carry over. One that data or isolation depends on is refused."""

from collections.abc import Mapping

from tidelog.shared.dialects.compose.nodes import check_fields, each_entry, is_on
from tidelog.shared.manifests.diagnostics import Place


def _each(fields: str, reason: str) -> dict[str, str]:
    return dict.fromkeys(fields.split(), reason)


_SERVICE = """
    image build pull_policy command entrypoint environment env_file working_dir user read_only
    privileged cap_add cap_drop security_opt healthcheck depends_on restart stop_grace_period
    ports expose networks network_mode links container_name hostname volumes tmpfs secrets configs
    deploy scale cpus mem_limit mem_reservation labels annotations profiles extends attach
    x-tidelog
"""
_IGNORED = (
    _each("tty stdin_open", "a container has no terminal or input")
    | _each("init", "the container's own program is process 1")
    | _each("stop_signal", "a container is stopped with its image's STOPSIGNAL, or SIGTERM")
    | _each("platform", "the host's own platform is used, except by `build`")
    | _each("logging", "logs are kept for `tidelog logs`")
    | _each("develop pull_refresh_after label_file", "it is for Compose's own commands")
    | _each("post_start pre_start pre_stop", "it is not run")
    | _each(
        "dns dns_opt dns_search domainname extra_hosts external_links mac_address",
        "names resolve as on the host, or as Services",
    )
    | _each(
        """ulimits sysctls shm_size group_add pids_limit oom_kill_disable oom_score_adj
        memswap_limit mem_swappiness blkio_config storage_opt cgroup_parent cpuset cpu_count
        cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares""",
        "Docker's default is used",
    )
)
_REFUSED = (
    _each("volumes_from volume_driver", "Name each volume under `volumes`")
    | _each("devices device_cgroup_rules gpus", "A pod gets no devices, so run it with Compose")
    | _each("provider models use_api_socket credential_spec", "Run this service with Compose")
    | _each(
        "runtime isolation userns_mode pid ipc uts cgroup",
        "Remove it only if the service is safe and works in an ordinary container",
    )
)
_DEPLOY_IGNORED = _each(
    "placement update_config rollback_config restart_policy endpoint_mode labels",
    "Tidelog places, updates and restarts pods by its own rules",
)


def check_project(at: Place) -> None:
    refused = _each("include", "Name each file with its own -f")
    refused |= _each("models", "Run the model with Compose")
    _check(at, "name version services volumes networks secrets configs x-tidelog", {}, refused)


def check_service(at: Place) -> None:
    _check(at, _SERVICE, _IGNORED, _REFUSED)
    deploy = at["deploy"]
    _check(deploy, "mode replicas resources", _DEPLOY_IGNORED, {})
    _check(deploy["resources"], "limits reservations", {}, {})
    for amounts in (deploy["resources"]["limits"], deploy["resources"]["reservations"]):
        refused = _each("devices generic_resources", _REFUSED["devices"])
        _check(amounts, "cpus memory", {"pids": _IGNORED["pids_limit"]}, refused)
    if deploy["mode"].text not in {"", "replicated"}:
        deploy["mode"].error("only `replicated` is supported. Remove it, and give `replicas`")
    if at["network_mode"].text not in {"", "bridge", "default"}:
        at["network_mode"].error(
            "is not supported: every pod has its own address, on the project's one network. "
            "Remove it only if the service is safe and works there"
        )


def _check(at: Place, known: str, ignored: Mapping[str, str], refused: Mapping[str, str]) -> None:
    check_fields(at, [*known.split(), *ignored, *refused])
    for key, field in each_entry(at).items():
        if is_on(field) and field.text != "SIGTERM":
            if key in refused:
                field.error(f"is not supported. {refused[key]}")
            elif key in ignored:
                field.warn(f"is ignored: {ignored[key]}")
