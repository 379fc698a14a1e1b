"""A proxy that lets kafka-python negotiate versions with the local broker, as it does with Apache Kafka.

That brings topic ids, leader epochs and the newer encodings. A test can also edit the broker's answers.
"""

import socket
import struct
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from kafka.protocol.metadata import ApiVersionsResponse

from gateway import API_VERSIONS, read, serving, write

UNSUPPORTED_VERSION = 35
NEWEST_API_VERSIONS = 2
NEWEST_OF_GROUPS = {8: 7, 9: 5, 11: 5, 12: 3, 13: 1, 14: 3}  # by API key; later ones fail on the local broker


def offer_less(response):
    for api in response.api_keys:
        api.max_version = NEWEST_OF_GROUPS.get(api.api_key, api.max_version)


@contextmanager
def relay(broker_address, edits):
    """Yields its address. `edits` maps a class of response to a function that changes one in place."""
    host, port = broker_address.split(":")

    def answer_to(request, broker):
        api, version = struct.unpack_from(">hh", request)
        if api == API_VERSIONS and version > NEWEST_API_VERSIONS:  # the broker's own refusal is malformed
            return request[4:8] + struct.pack(">hi3h", UNSUPPORTED_VERSION, 1, api, 0, NEWEST_API_VERSIONS)
        write(broker, request)
        answer = read(broker).replace(theirs, ours)
        for kind, edit in ({ApiVersionsResponse: offer_less} | edits).items():
            if api == kind.API_KEY:
                response = kind.decode(answer, version=version, header=True)
                edit(response)
                answer = response.encode(header=True)
        return answer

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError, EOFError), socket.create_connection((host, port)) as broker:
                while True:
                    write(self.request, answer_to(read(self.request), broker))

    with serving(ThreadingTCPServer((host, 0), Handler)) as server:
        theirs, ours = (host.encode() + struct.pack(">i", p) for p in (int(port), server.server_address[1]))
        yield f"{host}:{server.server_address[1]}"
