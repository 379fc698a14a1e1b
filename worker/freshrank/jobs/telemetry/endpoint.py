"""A few pages of plain text over HTTP, from threads beside the worker's."""

import logging
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import NamedTuple

from freshrank.errors import FreshrankError

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"  # Prometheus asks for the version; others ignore it
PATIENCE_SECONDS = 10  # with a client that sends nothing

log = logging.getLogger(__name__)


class Page(NamedTuple):
    status: int
    body: bytes


@contextmanager
def serving(address: str, pages: Mapping[str, Callable[[], Page]]) -> Iterator[str]:
    """Yields the URL. Port 0 takes a free one."""
    host, port = parse_address(address)

    class Handler(BaseHTTPRequestHandler):
        timeout = PATIENCE_SECONDS

        def handle(self) -> None:
            with suppress(ConnectionError):  # a probe that has given up
                super().handle()

        def do_GET(self) -> None:
            page = pages.get(self.path.partition("?")[0])
            status, body = page() if page else Page(404, f"try {', '.join(pages)}\n".encode())
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: object) -> None:
            log.exception("could not answer a request")

    try:
        server = Server((host.strip("[]"), port), Handler)
    except OSError as error:
        raise FreshrankError(f"cannot listen on {host}:{port} (metrics_address): {error.strerror}") from None
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}"
        finally:
            server.shutdown()


def parse_address(address: str) -> tuple[str, int]:
    """
    >>> parse_address("9100"), parse_address(":9100"), parse_address("[::]:9100")
    (('127.0.0.1', 9100), ('127.0.0.1', 9100), ('[::]', 9100))
    """
    parts = re.fullmatch(r"(?:([\w.-]*|\[[\w:.%]+]):)?(\d{1,5})", address, re.ASCII)
    if not parts or int(parts[2]) > 65535:
        raise FreshrankError("bad setting metrics_address: write a port, host:port or [IPv6 address]:port")
    return parts[1] or "127.0.0.1", int(parts[2])
