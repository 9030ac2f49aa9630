"""The shop's programs: `app.py web`, `app.py worker` and `app.py writer`."""

import os
import signal
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import psycopg_pool
import redis

CONNECTIONS = 4
INSERT = "INSERT INTO orders VALUES (%s) ON CONFLICT DO NOTHING"

pool = psycopg_pool.ConnectionPool(os.environ["DATABASE_URL"], min_size=CONNECTIONS, open=True)
queue = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)


def insert(order):
    """Return once the database has acknowledged the commit."""
    while True:
        try:
            with pool.connection() as connection:
                connection.execute(INSERT, [order])
        except psycopg.OperationalError:
            time.sleep(0.02)
        else:
            return


class Orders(BaseHTTPRequestHandler):
    """A POST queues the order that its path names. A GET finds it once the worker has stored it."""

    def do_POST(self):
        queue.rpush("orders", self.path)
        self._answer(202)

    def do_GET(self):
        with pool.connection() as connection:
            found = connection.execute("SELECT 1 FROM orders WHERE id = %s", [self.path]).fetchone()
        self._answer(200 if found else 404)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


def web():
    ThreadingHTTPServer(("", 8080), Orders).serve_forever()


def worker():
    while True:
        insert(queue.blpop("orders")[1])


def writer():
    """Print each acknowledged row, and when. One connection of the pool is left idle."""

    def write():
        while True:
            order = uuid.uuid4().hex
            insert(order)
            os.write(1, f"{order} {time.monotonic()}\n".encode())
            time.sleep(0.05)

    for _ in range(CONNECTIONS - 1):
        threading.Thread(target=write, daemon=True).start()
    signal.pause()


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
{"web": web, "worker": worker, "writer": writer}[sys.argv[1]]()
