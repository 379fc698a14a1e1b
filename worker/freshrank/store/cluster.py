"""A Redis Cluster that behaves like one Redis.

redis-py's own client sends a pipeline's commands again when their answers are lost, does not load the
scripts in one, and has errors that are no `RedisError`. This one repeats only what a node has turned away.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import redis
from redis.cluster import RedisCluster
from redis.crc import key_slot
from redis.exceptions import AskError, ClusterError, RedisClusterException, TryAgainError

TURNED_AWAY = AskError, TryAgainError  # MOVED is a kind of ASK
MOVING_SECONDS = 0.05
REPLICA_MS = 100
ALONE_SECONDS = 10  # for which a primary that has no replica is taken to stay so


class Cluster(RedisCluster):
    def __init__(self, **options: Any) -> None:
        self._patience = options["socket_timeout"]
        self._alone_until = 0.0
        with _as_redis_errors():
            super().__init__(**options)

    def execute_command(self, *command: Any, **options: Any) -> Any:
        return self._patiently(partial(super().execute_command, *command, **options))

    def pipeline(self, transaction: bool | None = True, shard_hint: None = None) -> Any:
        """Order holds among the commands of one key, and a transaction must keep to one hash tag."""
        pipeline = super().pipeline(transaction)  # type: ignore[no-untyped-call]
        send = partial(self._transact, pipeline.execute) if transaction else self._scatter
        pipeline.execute = partial(send, pipeline)
        pipeline.unlink = partial(pipeline.execute_command, "UNLINK")  # its own takes only one key
        return pipeline

    def register_script(self, script: Any) -> Any:
        """The source goes along each time: any node may be the next primary, and have no scripts."""

        def run(keys: Sequence[str], arguments: Sequence[Any] = (), client: Any = self) -> Any:
            return client.execute_command("EVAL", script, len(keys), *keys, *arguments)

        return run

    def mset(self, mapping: Mapping[Any, Any]) -> Any:
        return all(self._each(("SET", key, value) for key, value in mapping.items()))

    def mget(self, keys: Any, *more: Any) -> Any:
        return self._each(("GET", key) for key in (*keys, *more))

    def unlink(self, *keys: Any) -> Any:
        return sum(self._each(("UNLINK", key) for key in keys))

    def replicate(self, hash: str) -> None:
        """Return once a replica has all that this key's primary has, or the cluster knows of none."""
        deadline = time.monotonic() + self._patience
        while (now := time.monotonic()) > self._alone_until:
            if now > deadline:
                raise redis.TimeoutError(f"the replica of {hash} does not keep up")
            with _as_redis_errors():
                # WAIT is about its own connection's last write, so one goes before it.
                pipeline = self.pipeline(transaction=False).hset(hash, "replicated", 1)
                primary = self.nodes_manager.get_node_from_slot(slot := key_slot(hash.encode()))
                if pipeline.execute_command("WAIT", 1, REPLICA_MS, target_nodes=primary).execute()[-1]:
                    return
                silent = self.nodes_manager.slots_cache[slot][-1]  # and so is the last to be asked
                self.nodes_manager.initialize(last_failed_node_name=silent.name)
                if len(self.nodes_manager.slots_cache[slot]) == 1:
                    self._alone_until = time.monotonic() + ALONE_SECONDS

    def _each(self, commands: Iterator[tuple[Any, ...]]) -> Any:
        pipeline = self.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        return pipeline.execute()

    def _scatter(self, pipeline: Any) -> list[Any]:
        commands = _queued(pipeline)
        pipeline.reset()
        with _as_redis_errors():
            answers = pipeline.send_cluster_commands(commands, raise_on_error=False, allow_redirections=False)
        for answer in answers:
            if isinstance(answer, Exception) and not isinstance(answer, TURNED_AWAY):
                raise answer
        return [
            self.execute_command(*command.args, **command.options)
            if isinstance(answer, Exception)
            else answer
            for command, answer in zip(commands, answers, strict=True)
        ]

    def _transact(self, execute: Callable[[], Any], pipeline: Any) -> Any:
        commands = _queued(pipeline)

        def send() -> Any:
            pipeline.reset()
            for command in commands:
                pipeline.execute_command(*command.args, **command.options)
            try:
                return execute()
            except TURNED_AWAY:
                self.nodes_manager.initialize()
                raise

        return self._patiently(send)

    def _patiently(self, send: Callable[[], Any]) -> Any:
        """While a slot moves, a command of several keys is turned away by both nodes."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                with _as_redis_errors():
                    return send()
            except redis.RedisError as error:
                moving = isinstance(error, TURNED_AWAY) or type(error) is ClusterError  # out of redirections
                if not moving or time.monotonic() > deadline:
                    raise
            time.sleep(MOVING_SECONDS)


def _queued(pipeline: Any) -> list[Any]:
    return list(pipeline._execution_strategy.command_queue)


@contextmanager
def _as_redis_errors() -> Iterator[None]:
    try:
        yield
    except RedisClusterException as error:
        raise redis.ConnectionError(str(error)) from None
