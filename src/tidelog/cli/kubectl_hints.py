"""What to type in place of a kubectl command that Tidelog lacks."""

import re
from collections.abc import Sequence

import click

_EDIT = """Save it, edit the file, and apply that:
  tidelog get deploy/web -o yaml > web.yaml
  tidelog apply -f web.yaml"""
_PATCH = f"""{_EDIT}
`scale`, `set image`, `set env`, `label` and `annotate` each change one thing."""
_APPLY = "Apply the file, which creates or updates:\n  tidelog apply -f web.yaml"
_KUSTOMIZE = (
    "Have kubectl build it, which needs no cluster:\n  kubectl kustomize DIR | tidelog {} -f -"
)
_BY_NAME = "Name the resources. This lists those of a file:\n  tidelog get -f web.yaml -o name"
_NAMESPACE = """Set the default namespace in your shell:
  export TIDELOG_NAMESPACE=shop
TIDELOG_HOME, or TIDELOG_API_URL and TIDELOG_TOKEN, choose the Tidelog."""
_TOKENS = "Access is by tokens, each with a role:\n  tidelog token list"
_KINDS = "This lists the kinds, and docs/manifests.md has their fields:\n  tidelog get --help"
_API = "The API needs no proxy. This prints its address and token:\n  tidelog env"


def _manifest(what: str, text: str) -> str:
    return f"Apply {what}, such as:\n  tidelog apply -f - <<'EOF'\n{text}\nEOF"


_SERVICE = _manifest(
    "a Service",
    """apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 8080, targetPort: 80}]}""",
)
_AUTOSCALER = _manifest(
    "a HorizontalPodAutoscaler",
    """apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 80""",
)
_DEPLOYMENT = _manifest(
    "a Deployment",
    """apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: nginx}]}""",
)
_POD = _manifest(
    "a Pod",
    """apiVersion: v1
kind: Pod
metadata: {name: once}
spec: {restartPolicy: Never, containers: [{name: app, image: busybox, command: [date]}]}""",
)
_JOB = _manifest(
    "a Job",
    """apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: app, image: busybox, command: [date]}]}""",
)
_CRON_JOB = _manifest(
    "a CronJob",
    """apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec: {restartPolicy: Never, containers: [{name: app, image: busybox, command: [date]}]}""",
)

HINTS = {
    "edit": _EDIT,
    "patch": _PATCH,
    "replace": _APPLY,
    "set resources": _EDIT,
    "set selector": _EDIT,
    "expose": _SERVICE,
    "autoscale": _AUTOSCALER,
    "port-forward": """Services and pods already listen on their host. These print where:
  tidelog get svc/web -o jsonpath='{.status.address}'
  tidelog get pods -o wide""",
    "cp": """Copy through exec:
  tidelog exec -i deploy/web -- sh -c 'cat > notes.txt' < web.yaml
  tidelog exec deploy/web -- cat notes.txt > notes.txt""",
    "attach": "Follow its output:\n  tidelog logs -f deploy/web",
    "debug": "Open a shell in the pod:\n  tidelog exec -it deploy/web -- sh",
    "events": "List them:\n  tidelog get events",
    "taint": "To keep new pods off a host:\n  tidelog cordon HOST",
    "cluster-info": "See how each part is doing:\n  tidelog status",
    "config": _NAMESPACE,
    "proxy": _API,
    "auth": _TOKENS,
    "kustomize": _KUSTOMIZE.format("apply"),
    "apply --prune": "A stack deletes what its files no longer have:\n"
    "  tidelog apply -f web.yaml --stack shop",
    "run --image": _POD,
    "create job --image": _JOB,
    "rollout history --revision": "Each revision of a Deployment is a ReplicaSet:\n"
    "  tidelog describe rs -l app=web",
    "delete --wait": """Delete it, and then wait for its pods:
  tidelog delete deploy/web
  tidelog wait pods -l app=web --for delete""",
    **dict.fromkeys(("explain", "api-resources", "api-versions"), _KINDS),
    **dict.fromkeys(("create deployment", "create deploy"), _DEPLOYMENT),
    **dict.fromkeys(("create service", "create svc"), _SERVICE),
    **dict.fromkeys(("create cronjob", "create cj"), _CRON_JOB),
    **dict.fromkeys(("create serviceaccount", "create role", "create rolebinding"), _TOKENS),
    **{f"{verb} -f": _BY_NAME for verb in ("scale", "label", "annotate", "wait", "rollout", "set")},
    **{
        f"{verb} {flag}": _KUSTOMIZE.format(verb)
        for verb in ("apply", "create", "delete", "diff", "get")
        for flag in ("-k", "--kustomize")
    },
}
"""Each key is the first words of a command, and may end with a flag, which matches anywhere."""


def refuse_if_unsupported(args: Sequence[str]) -> None:
    own = args[: args.index("--")] if "--" in args else args
    flags = [arg.partition("=")[0] for arg in own if re.fullmatch(r"-.*(?<!=false)", arg)]
    for start in (" ".join(own[:1]), " ".join(own[:2])):
        for command in (start, *(f"{start} {flag}" for flag in flags)):
            if command in HINTS:
                raise click.UsageError(f"Tidelog has no `{command}`. {HINTS[command]}")
