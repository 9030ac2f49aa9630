"""Every route. The gateway serves this table, and the OpenAPI document is made from it."""

import asyncio
from functools import partial
from typing import Any

from tidelog.services.gateway import aws
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import API, Access, Route
from tidelog.services.gateway.http.uploads import MANIFESTS
from tidelog.services.gateway.routes import (
    commands,
    dashboard,
    environment,
    files,
    health,
    history,
    metrics,
    pods,
    preview,
    problems,
    releases,
    resources,
    rewind,
    rollouts,
    sessions,
    signals,
    tokens,
    usage,
    what_if,
)

get, post, delete = (partial(Route, method) for method in ("GET", "POST", "DELETE"))
ANYONE, PUBLISH, SIGNED_IN = Access.ANYONE, Access.PUBLISH, Access.SIGNED_IN
READ, READ_NAMESPACE = Access.READ, Access.READ_NAMESPACE
DEPLOY, ADMIN = Access.DEPLOY, Access.ADMIN


async def openapi(_: Call) -> dict[str, Any]:
    from tidelog.services.gateway.http.openapi import document  # noqa: PLC0415 - seldom asked for

    return await asyncio.to_thread(document, ROUTES)


ROUTES: tuple[Route, ...] = (
    get("/healthz", health.healthz, "Whether the gateway is ready", ANYONE),
    Route("HEAD", "/healthz", health.healthz, access=ANYONE),  # Many monitors use HEAD.
    get(f"{API}/status", health.status, "How each service is doing", READ),
    get("/metrics", health.prometheus, "Tidelog's own health, for Prometheus", READ),
    get(f"{API}/openapi.json", openapi, "This document", SIGNED_IN),
    # Resources
    get(f"{API}/resources", resources.resources, "Read or watch resources", READ_NAMESPACE),
    post(f"{API}/apply", commands.apply, "Create or update resources", DEPLOY, MANIFESTS),
    post(f"{API}/diff", preview.preview, "What an apply would change", DEPLOY, MANIFESTS),
    post(f"{API}/delete", commands.delete, "Delete resources", DEPLOY, MANIFESTS),
    post(f"{API}/label", commands.label, "Change labels and annotations", DEPLOY),
    post(f"{API}/scale", commands.scale, "Set a size, or its bounds", DEPLOY),
    post(f"{API}/execute", commands.execute, "Run a policy, or test a Notification", DEPLOY),
    post(signals.PATH, signals.signal, "Run a policy by its signal URL", ANYONE),
    post(f"{API}/set-alarm-state", commands.set_alarm_state, "Put an alarm into a state", DEPLOY),
    # Releases
    post(f"{API}/deploy", releases.deploy, "Release manifests as a stack", DEPLOY, MANIFESTS),
    post(f"{API}/rollback", releases.rollback, "Go back to an earlier release", DEPLOY),
    get(f"{API}/releases", releases.releases, "Releases, with their progress", READ_NAMESPACE),
    # Rollouts
    get(f"{API}/rollout", rollouts.progress, "A rollout's progress", READ_NAMESPACE),
    post(f"{API}/rollout", rollouts.act, "Steer a rollout", DEPLOY),
    post(f"{API}/set-image", rollouts.set_image, "Change containers' images", DEPLOY),
    post(f"{API}/set-env", environment.set_env, "Change containers' variables", DEPLOY),
    # Pods and hosts
    get(f"{API}/usage", usage.usage, "The CPU and memory of pods or hosts", READ_NAMESPACE),
    post(f"{API}/cordon", commands.cordon, "Cordon, drain or uncordon a host", ADMIN),
    post(f"{API}/protect", commands.protect, "Protect a pod from scale-in", DEPLOY),
    post(f"{API}/set-health", commands.set_health, "Mark a pod healthy or unhealthy", DEPLOY),
    get(
        f"{API}/containers",
        pods.containers,
        "The pods of a selection, with their containers",
        READ_NAMESPACE,
    ),
    get(f"{API}/pods/{{uid}}/logs", pods.read_logs, "Read a container's output", READ_NAMESPACE),
    post(f"{API}/pods/{{uid}}/exec", pods.start_exec, "Start a command in a container", ADMIN),
    get(f"{API}/pods/{{uid}}/exec/{{session}}", pods.read_exec, "Read a command's output", ADMIN),
    post(
        f"{API}/pods/{{uid}}/exec/{{session}}",
        pods.write_exec,
        "Feed, resize or kill a command",
        ADMIN,
    ),
    # Metrics
    post(f"{API}/metrics", metrics.publish, "Publish samples", PUBLISH, metrics.SAMPLES),
    get(f"{API}/metrics", metrics.list_series, "List series", SIGNED_IN),
    get(
        f"{API}/metrics/statistics",
        metrics.statistics,
        "A series' statistics, by period",
        SIGNED_IN,
    ),
    # History
    get(f"{API}/log", history.log, "Read or follow the log", READ_NAMESPACE),
    get(f"{API}/events", history.events, "Recent events", READ_NAMESPACE),
    get(
        f"{API}/activities",
        history.group_activities,
        "A group's launches and terminations",
        READ_NAMESPACE,
    ),
    get(f"{API}/why", history.why, "How a resource came to be as it is", READ_NAMESPACE),
    get(f"{API}/problems", problems.problems, "What is wrong, worst first", SIGNED_IN),
    get(f"{API}/diff", rewind.diff, "What changed between two moments", READ_NAMESPACE),
    get(f"{API}/commit", rewind.commit, "One commit, with its input", READ),
    get(f"{API}/export", rewind.export, "The log and the metric history, as an export", READ),
    post(
        f"{API}/what-if", what_if.what_if, "Try changed files on history", ADMIN, what_if.PROPOSALS
    ),
    # The dashboard
    get(f"{API}/dashboard/overview", dashboard.read_overview, "Everything at a glance", SIGNED_IN),
    get(
        f"{API}/dashboard/workload",
        dashboard.read_workload,
        "A workload and its pods",
        READ_NAMESPACE,
    ),
    get(
        f"{API}/dashboard/timeline",
        dashboard.read_timeline,
        "Sizes and decisions over time",
        SIGNED_IN,
    ),
    get(f"{API}/dashboard/traffic", dashboard.read_traffic, "Each Service's requests", SIGNED_IN),
    get(f"{API}/dashboard/releases", dashboard.read_releases, "A stack's releases", READ_NAMESPACE),
    get(f"{API}/dashboard/causes", dashboard.read_causes, "One event's chain of causes", SIGNED_IN),
    get(
        f"{API}/dashboard/policies",
        dashboard.read_policies,
        "What scales a workload, as YAML",
        READ_NAMESPACE,
    ),
    # Tokens and browsers
    post(f"{API}/tokens", tokens.create_token, "Create a token", ADMIN),
    post(
        f"{API}/tickets",
        sessions.issue_ticket,
        "Make a ticket that signs one browser in",
        SIGNED_IN,
    ),
    post(f"{API}/session", sessions.sign_in, "Trade a ticket for a session", ANYONE),
    get(f"{API}/session", sessions.check, "Whether the caller is signed in", SIGNED_IN),
    delete(f"{API}/session", sessions.sign_out, "Sign a browser out", SIGNED_IN),
    # The AWS API checks request signatures itself, and has its own error format.
    post("/", aws.serve, access=ANYONE),
    post(aws.CBOR_PATH, aws.serve, access=ANYONE),
    # Last, so that any other route at the same path comes first.
    *files.routes(),
)
