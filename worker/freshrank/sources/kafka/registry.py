"""A client for the two questions that freshrank asks of a Confluent schema registry."""

from base64 import b64encode
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, unquote, urlsplit

import msgspec

from freshrank.errors import FreshrankError, Paused
from freshrank.settings import Settings
from freshrank.sources.kafka.tls import tls_context

ANSWER_SECONDS = 5
MAX_ANSWER_SIZE = 2**23
NOT_FOUND = 40401, 40402, 40403  # subject, version, schema; any other 404 means a wrong URL


class Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class Registered(msgspec.Struct):
    schema: str
    kind: str = msgspec.field(name="schemaType", default="AVRO")
    references: list[Reference] | None = None


class _Fault(msgspec.Struct):
    error_code: int


class Registry:
    """Only the registry's own word that it has no such schema gives None. Any other failure is `Paused`."""

    def __init__(self, settings: Settings) -> None:
        url = settings.schema_registry_url or ""
        try:
            parts = urlsplit(url)
            # An unescaped / or # in a password would turn its first half into the address that errors show.
            if (
                parts.scheme not in ("http", "https")
                or not parts.hostname
                or url.count("@") > parts.netloc.count("@")
            ):
                raise ValueError
            host, port = parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme]
        except ValueError:
            raise FreshrankError(
                "schema_registry_url must look like https://[user:password@]host:port, "
                "with the password percent-encoded"
            ) from None
        self.address, self._prefix = f"{host}:{port}", parts.path.rstrip("/")
        # Not urllib, which would follow a redirect and take the password along.
        self._connect = partial(HTTPConnection, host, port, timeout=ANSWER_SECONDS)
        if parts.scheme == "https":
            context = tls_context(settings.schema_registry_tls, "schema_registry_tls")
            self._connect = partial(HTTPSConnection, host, port, timeout=ANSWER_SECONDS, context=context)
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if parts.username is not None:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"

    def by_id(self, id: int) -> Registered | None:
        return self._get(f"/schemas/ids/{id}")

    def by_reference(self, reference: Reference) -> Registered | None:
        return self._get(f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}")

    def _get(self, path: str) -> Registered | None:
        try:
            with closing(self._connect()) as connection:
                connection.request("GET", self._prefix + path, headers=self._headers)
                answer = connection.getresponse()
                body = answer.read(MAX_ANSWER_SIZE)
            if answer.status == 200:
                return msgspec.json.decode(body, type=Registered)
            if answer.status == 404 and msgspec.json.decode(body, type=_Fault).error_code in NOT_FOUND:
                return None
            fault = f"answers {answer.status}"
            if answer.status < 500:
                fault += f": check {'the login in ' * (answer.status in (401, 403))}schema_registry_url"
        except OSError as error:
            fault = f"cannot be reached: {error}"
        except (HTTPException, ValueError):
            fault = "does not answer like one: check schema_registry_url"
        raise Paused(f"the schema registry at {self.address} {fault}")
