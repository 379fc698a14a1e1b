"""Catalogue entries from a file."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from reprlib import repr as brief

from freshrank.errors import BadEvent, FreshrankError
from freshrank.products import Product
from freshrank.sources.files.cells import UnclosedQuote, read_cell
from freshrank.sources.files.columns import PRODUCT_NAMES, candidates, find_column, listed
from freshrank.sources.files.formats import Header
from freshrank.sources.files.survey import Skipped, Skips, nothing_taken
from freshrank.sources.files.table import Table
from freshrank.sources.layout import Record
from freshrank.sources.values import to_id

MOVIELENS_COLUMNS = ("item", "title", "categories")
_NO_CATEGORY = ("", "(no genres listed)")
_ANSWERS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "in stock", "instock", "available"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "out of stock", "outofstock", "unavailable"), False),
}


def read_products(path: Path, encoding: str = "utf-8-sig") -> tuple[list[Product], list[Skipped]]:
    """A file's entries, and the rows that were left out. An empty cell changes nothing."""
    table = Table(path, encoding)
    header = Header(_fits, _refusal, lambda _, separator: MOVIELENS_COLUMNS if separator == "::" else ())
    products, skips = [], Skips(table.name)
    with table.naming_faults():
        for number, record in table.records(header):
            try:
                if isinstance(record, BadEvent):
                    raise record
                products.append(_to_product(record, table.format == "delimited"))
            except UnclosedQuote as error:
                raise FreshrankError(f"line {number}: {error}") from error
            except BadEvent as error:
                skips.count(number, error)
        skipped = skips.commonest()
        if not products:
            raise nothing_taken(skipped[0]) if skipped else FreshrankError("no rows below the header")
    return products, skipped


def _fits(names: Sequence[str]) -> bool:
    item, *others = (candidates(field, PRODUCT_NAMES, names) for field in PRODUCT_NAMES)
    return bool(item) and any(others)


def _refusal(names: Sequence[str]) -> BadEvent:
    return BadEvent(f"needs item, and title, categories, available or repeatable, but has {listed(names)}")


@lru_cache(maxsize=256)
def _columns(names: tuple[str, ...]) -> dict[str, str]:
    if not _fits(names):
        raise _refusal(names)
    found = {field: find_column(field, PRODUCT_NAMES, names, f"name one {field}") for field in PRODUCT_NAMES}
    return {field: name for field, name in found.items() if name}


def _to_product(record: Record, is_text: bool) -> Product:
    values = {
        field: read_cell(record[name], field) if is_text else record[name]
        for field, name in _columns(tuple(record)).items()
    }
    item, title, categories, available, repeatable = (
        None if values.get(field) == "" else values.get(field) for field in PRODUCT_NAMES
    )
    return Product(
        to_id(item, "item"),
        title if title is None or isinstance(title, str) else to_id(title, "title"),
        None if categories is None else _as_categories(categories),
        None if available is None else _as_answer(available, "available"),
        None if repeatable is None else _as_answer(repeatable, "repeatable"),
    )


def _as_categories(value: object) -> list[str]:
    if isinstance(value, str):
        if value.startswith(("['", '["', "[]")):
            raise BadEvent(f"categories {brief(value)} is a list written as text: separate them with |")
        return [name for part in value.split("|") if (name := part.strip()) not in _NO_CATEGORY]
    return [to_id(name, "categories") for name in (value if isinstance(value, list) else [value])]


def _as_answer(value: object, field: str) -> bool:
    """Yes or no. A number, such as of pieces in stock, is yes above 0."""
    text = "" if isinstance(value, list | dict) else str(value).strip().lower().replace("_", " ")
    if text.removesuffix(".0").isdecimal():
        return bool(text.strip("0."))
    if text not in _ANSWERS:
        raise BadEvent(f"{field} {brief(value)} is neither yes nor no")
    return _ANSWERS[text]
