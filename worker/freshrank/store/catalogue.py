"""The catalogue in Redis. It is the shop's word, not something learned, so it belongs to no generation."""

from collections.abc import Sequence

import msgspec

from freshrank.model.items import Items
from freshrank.products import Product
from freshrank.store.names import save_names
from freshrank.store.store import Store

PRODUCTS_AT_ONCE = 2_000
ATTRIBUTES = Product.__struct_fields__  # `item` among them, so that an entry may have nothing else


def update(store: Store, products: Sequence[Product]) -> None:
    for start in range(0, len(products), PRODUCTS_AT_ONCE):
        chunk = products[start : start + PRODUCTS_AT_ONCE]
        save_names(store, (product.item for product in chunk), ())
        values = [
            part
            for product in chunk
            for name, value in ({"item": product.item} | product.changes()).items()
            for part in (product.item, name, msgspec.json.encode(value))
        ]
        store.scripts["describe"](
            [store.keys.meta, store.keys.catalogue, store.keys.catalogue_versions], values
        )


def set_repeatable(store: Store, categories: Sequence[str]) -> None:
    meta = store.keys.meta
    store.client.pipeline().hset(meta, "repeatable", msgspec.json.encode(categories)).hincrby(
        meta, "catalogue"
    ).execute()


def catch_up(store: Store, items: Items, version: int) -> None:
    """Bring the catalogue in `items` up to `version` at least."""
    keys, after = store.keys, float(items.catalogue.version)
    while page := store.client.zrangebyscore(
        keys.catalogue_versions, f"({after}", "+inf", 0, PRODUCTS_AT_ONCE, withscores=True
    ):
        fields = [name.encode() + b":" + item for item, _ in page for name in ATTRIBUTES]
        values = msgspec.json.decode(
            b"[%b]" % b",".join(v or b"null" for v in store.client.hmget(keys.catalogue, fields))
        )
        size = len(ATTRIBUTES)
        items.describe([Product(*values[start : start + size]) for start in range(0, len(values), size)])
        after = page[-1][1]
    items.set_repeatable(msgspec.json.decode(store.client.hget(keys.meta, "repeatable") or b"[]"))
    items.catalogue.version = version
