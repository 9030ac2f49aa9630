"""The demo's web application. It replies with its pod's name and version. One version fails."""

import os
from http.server import BaseHTTPRequestHandler
from itertools import count
from socketserver import TCPServer

_requests = count(1)


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        fails = os.environ["VERSION"] == "broken" and next(_requests) % 5 == 0
        self.send_response(500 if fails else 200)
        self.end_headers()
        self.wfile.write(f"Hello from {os.environ['POD']}, {os.environ['VERSION']}\n".encode())


if __name__ == "__main__":
    TCPServer.allow_reuse_address = True
    TCPServer((os.environ["HOST"], int(os.environ["PORT"])), Greeter).serve_forever()
