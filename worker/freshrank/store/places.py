"""Where in Kafka a namespace stands, apart from what commits write: landmarks, and offsets set by hand."""

from collections.abc import Mapping, Sequence

from freshrank.store.store import Store

LANDMARK = "landmark:"


def read_landmarks(store: Store) -> dict[str, bytes]:
    fields = {name.decode(): value for name, value in store.client.hgetall(store.keys.meta).items()}
    return {name.removeprefix(LANDMARK): value for name, value in fields.items() if name.startswith(LANDMARK)}


def save_landmarks(store: Store, landmarks: Mapping[str, bytes]) -> None:
    if landmarks:
        store.client.hset(
            store.keys.meta, mapping={LANDMARK + name: mark for name, mark in landmarks.items()}
        )


def set_offsets(store: Store, partition: str, offsets: Sequence[int]) -> None:
    """One for each shard. A worker that has read the old ones is refused its next commit."""
    pipeline = store.pipeline()
    for shard, offset in zip(store.keys.shards, offsets, strict=True):
        pipeline.hset(shard.state, f"offset:{partition}", offset)
    pipeline.execute()
