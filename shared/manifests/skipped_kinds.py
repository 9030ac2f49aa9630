"""What an app loses when one of its resources is of a kind that Tidelog skips."""

_USE_DEPLOYMENT = "its pods will not run. Make it a Deployment"
_NO_ROUTE = "no request will be routed by it. Reach its Services at their own addresses"
_NOT_CREATED = "the Secret that it stands for will not exist, so pods that use it wait. Create that"
_NO_ENDPOINTS = "its Service will not reach these addresses. Give them to the app directly"
_NO_SCALING = "its workload will not be scaled. Write a HorizontalPodAutoscaler"

_CONSEQUENCES = {
    "DaemonSet": (
        "its pods will not run on any host. Make it a Deployment for each host, with nodeName"
    ),
    "NetworkPolicy": "the traffic that it forbids will be allowed. Use the hosts' firewalls",
    "Ingress": "no request will be routed by it. Convert it to networking.k8s.io/v1",
    "PersistentVolume": (
        "its data will not be mounted, and a claim starts empty. To use existing data, give the "
        "pod a hostPath, or the claim a Docker volume's name as volumeName"
    ),
    "Certificate": _NOT_CREATED,
    **dict.fromkeys(("ReplicationController", "DeploymentConfig"), _USE_DEPLOYMENT),
    **dict.fromkeys(("ExternalSecret", "SealedSecret"), _NOT_CREATED),
    **dict.fromkeys(("Endpoints", "EndpointSlice"), _NO_ENDPOINTS),
    "ScaledObject": "its workload will not be scaled. Convert it to keda.sh/v1alpha1",
    "HTTPScaledObject": _NO_SCALING,
    **dict.fromkeys(("Gateway", "VirtualService", "HTTPProxy", "Route"), _NO_ROUTE),
    **dict.fromkeys(("HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute"), _NO_ROUTE),
    **dict.fromkeys(("IngressRoute", "IngressRouteTCP", "IngressRouteUDP"), _NO_ROUTE),
}
_BUILT_IN_GROUPS = ("k8s.io", "monitoring.coreos.com")
"""Besides the kinds above, these groups hold permissions, policies and monitoring."""


def consequence(kind: str, api_version: str, *, has_pod_template: bool) -> str:
    """What will not work, and what to do. Empty if an app runs as well without it."""
    if kind in _CONSEQUENCES:
        return _CONSEQUENCES[kind]
    if has_pod_template:
        return _USE_DEPLOYMENT
    group = api_version.rpartition("/")[0]
    if "." in group and not group.endswith(_BUILT_IN_GROUPS):
        return "whatever its operator would run or set up will be missing. Provide that another way"
    return ""
