"""A small shop: `app.py web`, `app.py worker`, `app.py migrate` or `app.py report`."""

import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

from psycopg_pool import ConnectionPool
from redis import Redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

TITLE = "Shop"

database = ConnectionPool(
    os.environ["DATABASE_URL"], min_size=2, check=ConnectionPool.check_connection, open=False
)
# Like the pool, it waits out a lost connection. An order that is queued twice is stored once.
queue = Redis.from_url(
    os.environ["REDIS_URL"], decode_responses=True, retry=Retry(ConstantBackoff(0.5), retries=60)
)


def summary() -> str:
    with database.connection() as connection:
        [(orders,)] = connection.execute("SELECT count(*) FROM orders")
    return f"{TITLE}: {orders} sold at {float(os.environ['PRICE']):.2f}"


class Handler(BaseHTTPRequestHandler):
    """A GET shows the sales. A POST orders the item that its path names."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        try:
            self.answer(200, summary())
        except ValueError as error:
            self.answer(500, str(error))

    def do_POST(self) -> None:
        queue.rpush("orders", f"{uuid4()} {self.path.lstrip('/')}")
        self.answer(202, "Ordered")

    def answer(self, status: int, text: str) -> None:
        body = f"{text}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def web() -> None:
    ThreadingHTTPServer(("", 8000), Handler).serve_forever()


def worker() -> None:
    """An order stays in the queue until it is stored, so a worker may stop at any moment."""
    store = "INSERT INTO orders (id, item) VALUES (%s, %s) ON CONFLICT DO NOTHING"
    while True:
        if order := queue.blmove("orders", "orders", timeout=1):
            with database.connection() as connection:
                connection.execute(store, order.split(" ", 1))
            queue.lrem("orders", 0, order)


def migrate() -> None:
    """Run each file that has not been run yet, all in one transaction."""
    with database.connection() as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
        for file in sorted(Path("migrations").glob("*.sql")):
            record = "INSERT INTO migrations VALUES (%s) ON CONFLICT DO NOTHING"
            if connection.execute(record, [file.name]).rowcount:
                print("Running", file.name)
                connection.execute(file.read_bytes())


def report() -> None:
    print(summary())


# Process 1 of a container ignores SIGTERM unless it has a handler.
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with database:
    {"web": web, "worker": worker, "migrate": migrate, "report": report}[sys.argv[1]]()
