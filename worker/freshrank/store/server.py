"""How the Redis server is set up, as far as it will say."""

from contextlib import suppress
from dataclasses import dataclass

from redis import ResponseError

from freshrank.store.store import Store

OLDEST_MAJOR_VERSION = 7


@dataclass
class Server:
    """None stands for what it does not tell: hosted ones forbid CONFIG, and an ACL may forbid INFO too."""

    address: str
    version: str | None
    role: str | None
    cluster: bool
    eviction: str | None
    max_memory: int | None  # 0 for no limit
    used_memory: int | None
    append_only: bool | None
    snapshots: bool | None


def describe_server(store: Store) -> Server:
    info, config = {}, {}
    with suppress(ResponseError):
        info = store.client.info()
    with suppress(ResponseError):
        config = store.client.config_get("save")
    return Server(
        store.address,
        version=str(info["redis_version"]) if "redis_version" in info else None,
        role=info.get("role"),
        cluster=bool(info.get("cluster_enabled")),
        eviction=info.get("maxmemory_policy"),
        max_memory=info.get("maxmemory"),
        used_memory=info.get("used_memory"),
        append_only=bool(info["aof_enabled"]) if "aof_enabled" in info else None,
        snapshots=bool(config["save"]) if "save" in config else None,
    )
