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
    files,
    health,
    history,
    metrics,
    pods,
    resources,
    rewind,
    rollouts,
    sessions,
    signals,
    what_if,
)

get, post, delete = (partial(Route, method) for method in ("GET", "POST", "DELETE"))


async def openapi(_: Call) -> dict[str, Any]:
    from tidelog.services.gateway.http.openapi import document  # noqa: PLC0415 - seldom asked for

    return await asyncio.to_thread(document, ROUTES)


ROUTES: tuple[Route, ...] = (
    get("/healthz", health.healthz, "Whether the gateway is ready", Access.ANYONE),
    Route("HEAD", "/healthz", health.healthz, access=Access.ANYONE),  # Many monitors use HEAD.
    get(f"{API}/status", health.status, "How each service is doing"),
    get("/metrics", health.prometheus, "Tidelog's own health, for Prometheus"),
    get(f"{API}/openapi.json", openapi, "This document"),
    # Resources
    get(f"{API}/resources", resources.resources, "Read or watch resources"),
    post(f"{API}/apply", commands.apply, "Create or update resources", takes=MANIFESTS),
    post(f"{API}/delete", commands.delete, "Delete resources", takes=MANIFESTS),
    post(f"{API}/label", commands.label, "Change labels and annotations"),
    post(f"{API}/scale", commands.scale, "Set a size, or its bounds"),
    post(f"{API}/execute", commands.execute, "Run a scaling policy once"),
    post(signals.PATH, signals.signal, "Run a policy by its signal URL", Access.ANYONE),
    post(f"{API}/set-alarm-state", commands.set_alarm_state, "Put an alarm into a state"),
    # Rollouts
    get(f"{API}/rollout", rollouts.progress, "A rollout's progress"),
    post(f"{API}/rollout", rollouts.act, "Steer a rollout"),
    post(f"{API}/set-image", rollouts.set_image, "Change containers' images"),
    # Pods and hosts
    post(f"{API}/cordon", commands.cordon, "Cordon, drain or uncordon a host"),
    post(f"{API}/protect", commands.protect, "Protect a pod from scale-in"),
    post(f"{API}/set-health", commands.set_health, "Mark a pod healthy or unhealthy"),
    get(f"{API}/containers", pods.containers, "The pods of a selection, with their containers"),
    get(f"{API}/pods/{{uid}}/logs", pods.read_logs, "Read a container's output"),
    post(f"{API}/pods/{{uid}}/exec", pods.start_exec, "Start a command in a container"),
    get(f"{API}/pods/{{uid}}/exec/{{session}}", pods.read_exec, "Read a command's output"),
    post(f"{API}/pods/{{uid}}/exec/{{session}}", pods.write_exec, "Feed, resize or kill a command"),
    # Metrics
    post(f"{API}/metrics", metrics.publish, "Publish samples", Access.PUBLISHER, metrics.SAMPLES),
    get(f"{API}/metrics", metrics.list_series, "List series"),
    get(f"{API}/metrics/statistics", metrics.statistics, "A series' statistics, by period"),
    # History
    get(f"{API}/log", history.log, "Read or follow the log"),
    get(f"{API}/events", history.events, "Recent events"),
    get(f"{API}/activities", history.group_activities, "A group's launches and terminations"),
    get(f"{API}/why", history.why, "How a resource came to be as it is"),
    get(f"{API}/diff", rewind.diff, "What changed between two moments"),
    get(f"{API}/commit", rewind.commit, "One commit, with its input"),
    get(f"{API}/export", rewind.export, "The log and the metric history, as an export"),
    post(f"{API}/what-if", what_if.what_if, "Try changed files on history", takes=MANIFESTS),
    # The dashboard
    get(f"{API}/dashboard/overview", dashboard.read_overview, "Everything at a glance"),
    get(f"{API}/dashboard/workload", dashboard.read_workload, "A workload and its pods"),
    get(f"{API}/dashboard/timeline", dashboard.read_timeline, "Sizes and decisions over time"),
    get(f"{API}/dashboard/causes", dashboard.read_causes, "One event's chain of causes"),
    get(f"{API}/dashboard/policies", dashboard.read_policies, "What scales a workload, as YAML"),
    # Browsers
    post(f"{API}/tickets", sessions.issue_ticket, "Make a ticket that signs one browser in"),
    post(f"{API}/session", sessions.sign_in, "Trade a ticket for a session", Access.ANYONE),
    get(f"{API}/session", sessions.check, "Whether the caller is signed in"),
    delete(f"{API}/session", sessions.sign_out, "Sign a browser out"),
    # The AWS API checks request signatures itself, and has its own error format.
    post("/", aws.serve, access=Access.ANYONE),
    # Last, so that any other route at the same path comes first.
    *files.routes(),
)
