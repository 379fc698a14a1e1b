"""TLS and SASL in front of the local broker, which has neither. Written from RFCs 4616 and 5802."""

import hashlib
import hmac
import socket
import ssl
import struct
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import trustme

USER, PASSWORD = "ann", "hunter2"
MECHANISMS = [b"PLAIN", b"SCRAM-SHA-256", b"SCRAM-SHA-512"]
HANDSHAKE, API_VERSIONS, AUTHENTICATE = 17, 18, 36
UNSUPPORTED_MECHANISM, AUTHENTICATION_FAILED = 33, 58


def make_certificates(folder):
    """Paths: `ca` has signed `server` and `client`, each a key with its certificate; `stranger` has not."""
    ca = trustme.CA()
    blobs = {
        "ca": ca.cert_pem,
        "stranger": trustme.CA().cert_pem,
        "server": ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem,
        "client": ca.issue_cert("client.example").private_key_and_cert_chain_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return SimpleNamespace(**{name: str(folder / name) for name in blobs})


def server_tls(certificates, mutual=False, identity=None):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates.ca)
    context.load_cert_chain(identity or certificates.server)
    context.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE
    return context


@contextmanager
def serving(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def gateway(broker_address, tls=None, mechanisms=()):
    """Yields its address, which it also puts in place of the broker's in every answer."""
    host, port = broker_address.split(":")

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError, EOFError), socket.create_connection((host, port)) as broker:
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with tls.wrap_socket(self.request, server_side=True) if tls else self.request as client:
                    admitted = not mechanisms or log_in(client, broker, mechanisms)
                    while (request := read(client)) and admitted:
                        write(broker, request)
                        write(client, read(broker).replace(theirs, ours))

    with serving(ThreadingTCPServer((host, 0), Handler)) as server:
        theirs, ours = (host.encode() + struct.pack(">i", p) for p in (int(port), server.server_address[1]))
        yield f"{host}:{server.server_address[1]}"


def log_in(client, broker, mechanisms):
    exchange = None
    while True:
        request = read(client)
        api, version, _, name_size = struct.unpack_from(">hhih", request)
        reply_to, body = request[4:8], request[10 + name_size :]
        if api == API_VERSIONS:
            write(broker, request)
            write(client, with_sasl(read(broker), version))
        elif api == HANDSHAKE:
            error = 0 if body[2:] in mechanisms else UNSUPPORTED_MECHANISM
            names = b"".join(struct.pack(">h", len(name)) + name for name in mechanisms)
            write(client, reply_to + struct.pack(">hi", error, len(mechanisms)) + names)
            exchange = plain() if body[2:] == b"PLAIN" else scram(f"sha{body[-3:].decode()}")
            next(exchange)
        elif api == AUTHENTICATE:
            verdict, token = exchange.send(body[4:])
            error = AUTHENTICATION_FAILED if verdict is False else 0
            write(client, reply_to + struct.pack(">hhi", error, -1, len(token)) + token + bytes(8))
            if verdict is not None:
                return verdict
        else:
            return False


def with_sasl(answer, version):
    """An ApiVersions answer that also offers SaslHandshake and SaslAuthenticate."""
    assert version < 3
    (count,) = struct.unpack_from(">i", answer, 6)
    added = struct.pack(">i6h", count + 2, HANDSHAKE, 0, 1, AUTHENTICATE, 0, 1)
    return answer[:6] + added + answer[10:]


def plain():
    token = yield
    yield token.decode().split("\0")[1:] == [USER, PASSWORD], b""


def scram(digest):
    first = (yield).removeprefix(b"n,,")
    user, nonce = (part[2:] for part in first.split(b","))
    challenge = b"r=%bserver,s=%b,i=4096" % (nonce, b64encode(b"salt"))
    final, proof = (yield None, challenge).split(b",p=")
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096)
    transcript = b",".join([first, challenge, final])
    client_key, server_key = (hmac.digest(salted, name, digest) for name in (b"Client Key", b"Server Key"))
    signature = hmac.digest(hashlib.new(digest, client_key).digest(), transcript, digest)
    proven = bytes(a ^ b for a, b in zip(b64decode(proof), signature, strict=True)) == client_key
    yield proven and user == USER.encode(), b"v=" + b64encode(hmac.digest(server_key, transcript, digest))


def read(connection):
    def exactly(size):
        data = b""
        while len(data) < size:
            if not (more := connection.recv(min(size - len(data), 2**16))):
                raise EOFError
            data += more
        return data

    size = int.from_bytes(exactly(4))
    if size > 2**23:  # TLS, sent to a port that has none
        raise EOFError
    return exactly(size)


def write(connection, frame):
    connection.sendall(len(frame).to_bytes(4) + frame)
