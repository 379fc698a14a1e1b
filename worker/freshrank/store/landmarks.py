"""For each partition, a message that was read lately: by it, a topic that was made again is noticed."""

from collections.abc import Mapping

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
