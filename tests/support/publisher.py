"""An application's side of publishing: a plain NATS client, with no Tidelog code."""

import asyncio
import json
from contextlib import contextmanager, suppress
from threading import Thread
from types import SimpleNamespace

import nats


@contextmanager
def publishing(url, namespace="shop", name="QueueDepth"):
    """Publish the yielded object's `value` five times a second, through any outage."""
    gauge = SimpleNamespace(value=None, live=True)

    async def ignore(_error):
        pass

    async def publish():
        client = await nats.connect(
            url, max_reconnect_attempts=-1, reconnect_time_wait=0.1, error_cb=ignore
        )
        while gauge.live:
            if gauge.value is not None and client.is_connected:
                sample = {"namespace": namespace, "name": name, "value": gauge.value}
                await client.publish("tidelog.metrics.test", json.dumps(sample).encode())
            await asyncio.sleep(0.2)
        with suppress(OSError):
            await client.close()

    thread = Thread(target=asyncio.run, args=(publish(),), daemon=True)
    thread.start()
    try:
        yield gauge
    finally:
        gauge.live = False
        thread.join(timeout=10)
