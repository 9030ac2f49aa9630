import asyncio
from contextlib import suppress

from tidelog.services.registry.rules import RULES
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.config import REGISTRY
from tidelog.shared.rules.pinning import secret_references_in_use
from tidelog.shared.runtime.runtime import Runtime

# A Secret's values are stored in the vault just before the Secret is written to the log, so
# only values older than this can safely be taken for unused.
SWEEP_SECONDS = 600


def build(backend: Backend) -> Runtime:
    return Runtime(REGISTRY, RULES, backend, _sweep_vault)


async def _sweep_vault(runtime: Runtime) -> None:
    """Erase the values of Secrets that were deleted, changed or refused, unless pinned."""
    while True:
        with suppress(Unavailable):
            await runtime.replica.catch_up()
            in_use = secret_references_in_use(runtime.world)
            await runtime.backend.vault.sweep(in_use.__contains__, older_than=SWEEP_SECONDS)
        await asyncio.sleep(SWEEP_SECONDS)
