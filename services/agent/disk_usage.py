"""Reports how full the agent's disk is, in its health. The alarms service judges that."""

import asyncio
import shutil
from pathlib import Path

from tidelog.shared.runtime.runtime import Runtime

_INTERVAL_SECONDS = 10


async def report_disk_usage(runtime: Runtime, directory: Path) -> None:
    while True:
        _, used, free = shutil.disk_usage(directory)
        runtime.details["disk"] = {"path": str(directory), "used": used, "free": free}
        await asyncio.sleep(_INTERVAL_SECONDS)
