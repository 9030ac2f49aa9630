"""The demo's application. It says which pod it is, and which version."""

import os
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"Hello from {os.environ['POD']}, {os.environ['VERSION']}\n".encode())


if __name__ == "__main__":
    TCPServer.allow_reuse_address = True
    TCPServer((os.environ["HOST"], int(os.environ["PORT"])), Greeter).serve_forever()
