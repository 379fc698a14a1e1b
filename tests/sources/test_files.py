import csv
import gzip
import io
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.errors import BadEvent, FreshrankError
from freshrank.events import Event
from freshrank.sources.files import EventFile

CLEAN = "user,item,type,rating,ts\n17850,042,rating,4.5,1706140800\nzoë,42,click,,1706832000\n"
EVENTS = [Event("17850", "042", "rating", 4.5, 1706140800), Event("zoë", "42", "click", None, 1706832000)]
JSON_LINES = (
    '{"user": 17850, "item": "042", "rating": 4.5, "ts": 1706140800}\n\n'
    '{"user": "zoë", "item": 42, "ts": "2024-02-02", "page": [1]}\n'
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def save(content, name="events"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return EventFile(folder / name)

    return save


def outcomes(file):
    return [(number, str(row) if isinstance(row, BadEvent) else row) for number, row in file]


SPELLINGS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR, none at the end": CLEAN.strip().replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "spaces": CLEAN.replace(",", " , "),
    "title and empty rows": "\nExport, May\n,,,,\n" + CLEAN.replace("\n", "\n,,,,\n \n"),
    "float ids": CLEAN.replace("17850", "17850.0"),
    "NULL": CLEAN.replace(",,", ", NULL,"),
    "joined files": CLEAN.replace("zoë", "\ufeffuser,item,type,rating,ts\nzoë"),
    "other names": "Timestamp,,movieId,User ID,stars\n1706140800000,0,042,17850,4.5\n2024-02-02,1,42,zoë,\n",
    "text over two lines": 'user,item,rating,ts,review\n17850,042,4.5,2024-01-25,"a,\n""b"""\n'
    '"zoë",42,,2024-02-02,"c" \n',
    "JSON Lines": JSON_LINES,
    "JSON Lines, other names": JSON_LINES.replace('"ts"', '"timestamp"').replace('"user"', '"userId"'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_events(saved, spelling):
    assert [event for _, event in saved(SPELLINGS[spelling])] == EVENTS


FAULTS = {
    "is empty": " \n\n",
    "no rows below the header": "user,item\n",
    "but the file has 'who', 'item'": "who;item\nu;i\n",
    "but the file has 'who', 'what'": '{"who": 1, "what": 2}\n',
    "cut off": gzip.compress(CLEAN.encode())[:-6],
    "not UTF-8": CLEAN.encode("cp1252"),
    "one object on each line": '[{"user": "u", "item": "i"}]',
    "both 'date' and 'time' could be the ts": "user,item,date,time\nu,i,2024-01-25,09:00\n",
    "'when' .* looks like a time": "user,item,when\nu,i,1706140800\n",
    "'seen' .* looks like a time": '{"user": "u", "item": "i", "seen": "01/02/2024"}',
    "'score' .* looks like a rating": "user,item,score\nu,i,1\n",
    "spreadsheet's day number": "user,item,ts\nu,i,45316.5\n",
    "date without separators": "user,item,ts\nu,i,20240125\n",
    "line 2: ts '01/02/2024' may be day or month first": "user,item,ts\nu,i,01/02/2024\n",
    "line 4: ts '1/2/2024'": "user,item,ts\nu,i,25/1/2024\nu,i,1/25/2024\nu,i,1/2/2024\n",
    "line 2: a quote is not closed": 'user,item,note\nu,a,"oops\nu,b,\n',
    "line 3: a quote is not closed": 'user,item\nu,a\nu,"b\nu,c"\n',
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_of_the_whole_file_is_one_line_with_its_cause(saved, cause):
    with pytest.raises(FreshrankError, match=f"^.*events: .*{cause}.*$") as caught:
        list(saved(FAULTS[cause]))
    assert not isinstance(caught.value, BadEvent)


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(FreshrankError, match="No such file"):
        EventFile(tmp_path / "absent.csv")
    with pytest.raises(FreshrankError, match="is a folder"):
        EventFile(tmp_path)


def test_bad_csv_rows_are_reported_by_line_and_reading_goes_on(saved):
    file = saved('user,item,rating\n,a,1\nnan,a,1\n\nu,a,4,5\nu,a\nu,"a"b,1\nu,a,NaN\nu,b,2\n')
    assert outcomes(file) == [
        (2, "user is missing"),
        (3, "user is missing"),
        (5, "the header has 3 columns, but this row has 4"),
        (6, "the header has 3 columns, but this row has 2"),
        (7, "not valid CSV: ',' expected after '\"'"),
        (8, "rating 'NaN' is not a finite number, such as 4.5"),
        (9, Event("u", "b", rating=2)),
    ]


def test_bad_json_rows_are_reported_by_line_and_reading_goes_on(saved):
    file = saved('oops\x00\n{"user": "u"\n{"user": "u"}\n{"user": "u", "item": "i"}\n', "events.JSONL")
    assert outcomes(file) == [
        (1, "binary data, not JSON in UTF-8"),
        (2, "the JSON is cut off"),
        (3, "item is missing"),
        (4, Event("u", "i")),
    ]


@pytest.mark.parametrize(("proof", "expected"), [("25/01/2024", 1706745600), ("01/25/2024", 1704153600)])
def test_a_later_date_settles_the_order_of_day_and_month(saved, proof, expected):
    file = saved(f"user,item,ts\nu,a,01/02/2024\nu,b,{proof}\n")
    assert [event.ts for _, event in file] == [expected, 1706140800]


def test_a_repeated_event_keeps_its_id_and_a_session_id_is_no_time(saved):
    file = saved("user,item,id,session_id\n" + "u,i,e1,1706140800\n" * 2)
    assert [event for _, event in file] == [Event("u", "i", id="e1")] * 2


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_each_pass_starts_afresh_and_reports_its_progress(saved, pack):
    file = saved(pack(b"user,item\n" + b"".join(b"%d,%d\n" % (n, n**5) for n in range(30_000))))
    for _ in range(2):
        positions = [file.position for _ in file]
        assert len(positions) == 30_000
        assert positions == sorted(positions)
        assert 0 < positions[0] < file.position == file.size == file.path.stat().st_size


@pytest.mark.parametrize("row", [b"user,item\nu,i\n", b'\n{"user": "u", "item": "i"}\n'])
def test_a_100_mb_line_is_refused_without_being_held(saved, row):
    file = saved(gzip.compress(row) + gzip.compress(b"x" * 10**6) * 100 + gzip.compress(b"\n" + row))
    tracemalloc.start()
    try:
        rows = outcomes(file)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == [(2, Event("u", "i")), (3, "larger than the limit of 1 MB"), (5, Event("u", "i"))]
    assert peak < 20 * 10**6


ids = st.text('a0é,;|"\t \u2028', max_size=5).map("x{}x".format)


@given(
    rows=st.lists(st.tuples(ids, ids, st.text('a,;"\n ')), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(saved, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("user", "item", "note"), *rows])
    assert [event for _, event in saved(text.getvalue())] == [Event(user, item) for user, item, _ in rows]


@given(st.sampled_from([CLEAN, JSON_LINES]), st.integers(0, 130), st.text('",\n\r\0{[1 ') | st.text())
def test_a_damaged_file_gives_rows_in_order_or_one_line(saved, clean, at, damage):
    try:
        numbers = [number for number, _ in saved(clean[:at] + damage + clean[at:])]
    except FreshrankError as error:
        assert "\n" not in str(error)
    else:
        assert numbers == sorted(set(numbers))
