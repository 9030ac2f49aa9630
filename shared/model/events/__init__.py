"""Every event. Each class defines its data, its effect on the world, and its message."""

from tidelog.shared.model.events import (
    agent,
    alarms,
    analysis,
    certificates,
    claims,
    groups,
    hosts,
    jobs,
    leadership,
    problems,
    progress,
    refreshes,
    registry,
    releases,
    rollouts,
    routing,
    schedules,
    sizes,
    stateful_sets,
    webhooks,
)

AnyEvent = (
    leadership.Events
    | registry.Events
    | releases.Events
    | sizes.Events
    | schedules.Events
    | alarms.Events
    | webhooks.Events
    | problems.Events
    | rollouts.Events
    | progress.Events
    | analysis.Events
    | groups.Events
    | refreshes.Events
    | jobs.Events
    | stateful_sets.Events
    | claims.Events
    | hosts.Events
    | agent.Events
    | routing.Events
    | certificates.Events
)
