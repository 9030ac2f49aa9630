#!/usr/bin/env python3
"""Publish made-up load for queue-workers.yaml, with a plain NATS client.

Run `eval "$(tidelog env)"` first. The argument is for how many seconds, by default 600.
"""

import asyncio
import json
import math
import os
import sys
import time

import nats

WAVE_SECONDS = 60


async def main(seconds: float) -> None:
    client = await nats.connect(os.environ["TIDELOG_METRICS_URL"])
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        phase = elapsed / WAVE_SECONDS + 0.35
        depth = round(60 - 50 * math.cos(2 * math.pi * phase))
        sample = {"namespace": "shop", "name": "QueueDepth", "value": depth}
        await client.publish("tidelog.metrics.shop", json.dumps(sample).encode())
        await asyncio.sleep(0.25)
    await client.close()


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1]) if sys.argv[1:] else 600))
