import pytest

from freshrank.errors import FreshrankError
from freshrank.products import Product
from freshrank.sources.files.products import read_products

TENT = Product("042", 'Tent, "Alp"', ["camping", "7"])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "products").write_text(content)
        return read_products(tmp_path / "products")

    return read


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n042,"Tent, ""Alp""",camping|7\n',
        '042::Tent, "Alp"::camping|7\n',
        'Description;SKU;Name;Category;In stock\nRoomy;042;Tent, "Alp";camping | 7;\n',
        '{"id": "042", "name": "Tent, \\"Alp\\"", "categories": ["camping", 7], "available": null}\n',
    ],
)
def test_every_spelling_gives_the_same_entry(read, content):
    assert read(content) == ([TENT], [])


def test_yes_and_no_and_what_is_neither(read):
    cells = ["TRUE", "y", "1.0", "12", "in_stock", "No", "0", "0.0", "Out of stock", "", "NULL", "soon"]
    products, [skipped] = read("item,in_stock\n" + "".join(f"7.0,{cell}\n" for cell in cells))
    assert products == [Product("7", available=answer) for answer in [True] * 5 + [False] * 4 + [None] * 2]
    assert (skipped.lines, skipped.reason) == ([13], "available 'soon' is neither yes nor no")


def test_movielens_has_words_for_no_category(read):
    assert read("movieId,genres\n1,(no genres listed)\n")[0] == [Product("1", categories=[])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("code,label\n1,Tent\n", "but has 'code', 'label'"),
        ("id,sku,title\n1,2,Tent\n", "both 'id' and 'sku' could be the item"),
        ("item,tags\n1,['a']\n", "separate them with"),
        ('item,title\n"1,Tent\n2",Lamp\n', "line 2: a quote is not closed"),
        ("item,title\n", "no rows"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(read, content, cause):
    with pytest.raises(FreshrankError, match=cause):
        read(content)
