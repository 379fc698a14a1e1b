"""The part of Confluent's schema registry that freshrank asks, after its REST reference."""

import json
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import fastavro

from gateway import serving

LOGIN = "me:hunter2/@"
LOGIN_IN_URL = "me:hunter2%2F%40"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body = 404, {"error_code": 40403}
        if self.headers["Authorization"] != f"Basic {b64encode(LOGIN.encode()).decode()}":
            status, body = 401, {"error_code": 401}
        elif self.server.trouble:
            status, body = self.server.trouble
        elif self.path in self.server.answers:
            status, body = 200, self.server.answers[self.path]
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.asked, self.trouble = {}, [], None

    def register(self, schema, subject=None, **more):
        """Returns the header of its messages."""
        id = len(self.answers) + 1
        for path in f"/schemas/ids/{id}", f"/subjects/{subject}/versions/1":
            self.answers[path] = {"schema": json.dumps(schema), **more}
        return b"\0" + id.to_bytes(4)


@contextmanager
def registry_server(tls=None):
    server = Registry()
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.url = f"{'https' if tls else 'http'}://{LOGIN_IN_URL}@127.0.0.1:{server.server_port}"
    with serving(server):
        yield server


def record_of(name="Click", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def avro(schema, value):
    payload = BytesIO()
    fastavro.schemaless_writer(payload, schema, value)
    return payload.getvalue()
