#!/usr/bin/python3
"""Stands in for `jupyter lab` in the tests of the notebooks' proxy.

It shows what it has been sent, and answers with headers that the proxy must not pass on. It listens
only once its working folder has a file named `ready`.
"""

import base64
import hashlib
import itertools
import json
import os
import socketserver
import sys
import time
from http.server import BaseHTTPRequestHandler

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
HEADERS = [
    ("Set-Cookie", "own=1; Path=/"),
    ("Set-Cookie", "skep_session=planted; Path=/"),
    ("Set-Cookie", "wide=1; Domain=localhost"),
    ("X-Accel-Redirect", "/skep/healthz"),
]
connection_numbers = itertools.count(1)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.connection_number = next(connection_numbers)

    def do_GET(self):
        if self.headers["Authorization"] != f"token {os.environ['JUPYTER_TOKEN']}":
            self.send_error(401)
        elif self.headers["Upgrade"]:
            self.echo_messages()
        elif self.path == "/seen":
            seen = {name.lower(): value for name, value in self.headers.items()}
            seen["connection"] = self.connection_number
            self.answer("application/json", json.dumps(seen).encode())
        elif self.path.endswith(".svg"):
            self.answer("image/svg+xml", b'<svg xmlns="http://www.w3.org/2000/svg"/>')
        elif self.path == "/endless":
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"5\r\nfirst\r\n")
            self.rfile.read()
        else:
            self.answer("text/html", b"<!doctype html><title>Job</title><h1>The job's page</h1>")

    def do_PUT(self):
        self.answer("application/octet-stream", self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, content_type, body):
        self.send_response(200)
        for name, value in [*HEADERS, ("Content-Type", content_type), ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def echo_messages(self):
        """Sends each message back. None may be longer than 125 bytes."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        while head := self.rfile.read(6):
            length = head[1] & 0x7F
            payload = zip(self.rfile.read(length), itertools.cycle(head[2:]))
            self.wfile.write(bytes([head[0], length, *(byte ^ mask for byte, mask in payload)]))

    def log_message(self, *_):
        pass


while not os.path.exists("ready"):
    time.sleep(0.05)
options = dict(argument.split("=", 1) for argument in sys.argv[2:])
socketserver.ThreadingUnixStreamServer(options["--ServerApp.sock"], Handler).serve_forever()
