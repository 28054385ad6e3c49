"""The routes, by subject."""

from . import (
    activity,
    browser,
    capabilities,
    commands,
    conversations,
    evidence,
    executions,
    governance,
    identity,
    lookups,
    plugins,
    processes,
    programs,
    remote,
    retention,
    streams,
    system,
    tenants,
    triggers,
    waits,
)

ALL = [
    each.routes
    for each in (
        system,
        programs,
        executions,
        commands,
        waits,
        processes,
        browser,
        activity,
        lookups,
        conversations,
        streams,
        capabilities,
        governance,
        plugins,
        remote,
        triggers,
        evidence,
        retention,
        identity,
        tenants,
    )
]
