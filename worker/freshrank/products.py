"""What a shop says about an item. The catalogue is optional: an item that is not in it is available."""

import msgspec

from freshrank.errors import BadEvent
from freshrank.events import as_id, as_ids

MAX_TITLE_LENGTH = 1_000
MAX_CATEGORIES = 100


class Product(msgspec.Struct, omit_defaults=True):
    """A change to one item's entry. A field left as None keeps its value.

    >>> Product(42, available=False)
    Product(item='42', title=None, categories=None, available=False, repeatable=None)
    """

    item: str
    title: str | None = None
    categories: list[str] | None = None
    available: bool | None = None
    repeatable: bool | None = None  # whether it may be recommended to somebody who has had it

    def __post_init__(self) -> None:
        self.item = as_id(self.item, "item")
        if self.title is not None and len(self.title) > MAX_TITLE_LENGTH:
            raise BadEvent(f"title is longer than {MAX_TITLE_LENGTH:,} characters")
        if self.categories is not None:
            self.categories = as_ids(self.categories, "categories", MAX_CATEGORIES)

    def changes(self) -> dict[str, object]:
        """The fields that are set, other than `item`."""
        values = ((name, getattr(self, name)) for name in self.__struct_fields__[1:])
        return {name: value for name, value in values if value is not None}
