#!/usr/bin/env python3
"""Publish ten minutes of made-up load for queue-workers.yaml, with a plain NATS client.

Run `eval "$(tidelog env)"` first.
"""

import asyncio
import json
import math
import os
import time

import nats

WAVE_SECONDS = 60
WAVES = 10


async def main() -> None:
    client = await nats.connect(os.environ["TIDELOG_METRICS_URL"])
    start = time.monotonic()
    while (phase := (time.monotonic() - start) / WAVE_SECONDS + 0.35) < WAVES:
        depth = round(60 - 50 * math.cos(2 * math.pi * phase))
        sample = {"namespace": "shop", "name": "QueueDepth", "value": depth}
        await client.publish("tidelog.metrics.shop", json.dumps(sample).encode())
        await asyncio.sleep(0.25)
    await client.close()


if __name__ == "__main__":
    asyncio.run(main())
