import gzip
import time

import msgspec
import pytest

from freshrank import FreshrankError
from freshrank.jobs import importer
from freshrank.jobs.importer import import_files
from freshrank.jobs.rebuild import rebuild
from freshrank.progress import silent
from freshrank.store.status import read_status
from harness import caught_up, consume, running, shop, stored_list, stored_tally, tally


@pytest.fixture
def take(stack, store, tmp_path):
    def take(rows, header="user,item,type,rating,ts", **settings):
        path = tmp_path / "events.csv"
        path.write_text("\n".join([header, *rows]))
        return import_files(stack.settings(**settings), [path], silent)

    return take


def test_a_file_becomes_histories_a_generation_and_lists(stack, store, tmp_path):
    events, path, steps = shop(1000), tmp_path / "events.jsonl.gz", {}
    path.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(events)))
    imported = import_files(stack.settings(), [path], steps.__setitem__)
    assert (imported.usable, imported.added, imported.generation.events) == (1000, 1000, 1000)
    assert stored_tally(store) == tally(events)
    assert all(len(stored_list(store, event.user)) == 20 for event in events)
    assert steps["Checking"] == steps["Importing"] == 1 and not read_status(store).lists_owed


@pytest.mark.parametrize("ts", ["", "1700000000"])
def test_equal_rows_all_count_but_only_once_however_often_they_are_imported(take, ts):
    row = f"ann,tent,click,,{ts}"
    assert [take([row] * times).added for times in (3, 3, 5)] == [3, 0, 2]


def test_a_file_that_was_mended_reordered_or_cut_adds_only_its_new_rows(take, store):
    rows = [f"ann,item-{number},click,,{number}" for number in range(5)]
    assert take([",tent,click,,9", "ann,tent,share,,9", *rows]).added == 5
    assert take(["bob,tent,click,,9", "ann,tent,share,,9", *rows], type_weights={"share": 1}).added == 2
    assert take(["cy,tent,click,,9", *rows[:1:-1]]).added == 1
    assert read_status(store).events == 8


@pytest.mark.parametrize(("ts", "count"), [("1700000000", 1), ("", 2)])
def test_an_equal_row_in_another_file_is_an_overlap_only_if_it_has_a_time(stack, store, tmp_path, ts, count):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for path in paths:
        path.write_text(f"user,item,ts\nann,tent,{ts}\n")
    assert [import_files(stack.settings(), [*paths, paths[0]], silent).added for _ in range(2)] == [count, 0]


def test_an_interrupted_import_is_finished_by_the_next(take, store, monkeypatch):
    rows, batches = [f"ann,item-{number % 3},click,," for number in range(10)], importer._batches

    def only_the_first(events):
        yield next(batches(events))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(importer, "BATCH_SIZE", 4)
        patch.setattr(importer, "_batches", only_the_first)
        take(rows)
    assert (take(rows).added, read_status(store).events) == (6, 10)


def test_one_instant_is_one_time_and_next_year_is_now(take, stack, store, topic, send, recommender):
    forms = ["1700000000", "1700000000000", "1700000000000000", "2023-11-14T22:13:20Z"]
    rows = [f"ann,item-{number},click,,{ts}" for number, ts in enumerate(forms)]
    rows.append(f"ann,early,click,,{time.time() + 365 * 86400}")
    assert [take(rows).added for _ in range(2)] == [5, 0]
    send(topic, [{"user": "ann", "item": "later"}])
    consume(stack.settings(topic), store, 1)
    history = recommender.history("ann")
    assert [event.ts for event in history[:4]] == [1700000000] * 4
    assert [event.item for event in history[4:]] == ["early", "later"]


def test_the_lines_of_one_order_may_share_its_id(take):
    assert take(["7,ann,tent", "7,ann,lamp", "7,ann,lamp"], header="id,user,item").added == 2


def test_a_rebuild_in_the_middle_loses_and_doubles_nothing(stack, store, tmp_path, monkeypatch):
    monkeypatch.setattr(importer, "BATCH_SIZE", 300)
    events, path = shop(1000), tmp_path / "events.jsonl"
    path.write_bytes(msgspec.json.Encoder().encode_lines(events))

    def progress(step, share):
        if step == "Importing" and read_status(store).events == 900:
            rebuild(stack.settings())

    imported = import_files(stack.settings(), [path], progress)
    assert (imported.added, imported.generation.number) == (1000, 2)
    assert stored_tally(store) == tally(events)


def test_a_few_bad_rows_are_left_out_and_reported_by_kind(take):
    good = [f"ann,item-{number},rating,4,1" for number in range(20)]
    imported = take(["ann,a,rating,66,1", "ann,a,refund,,1", "ann,a,rating,-7.5,1", *good])
    assert [(kind.rows, kind.lines, kind.reason[:24]) for kind in imported.skipped] == [
        (2, [2, 4], "rating 66 is outside the"),
        (1, [3], "type 'refund' has no wei"),
    ]
    assert imported.added == 20


def test_the_kinds_of_bad_row_that_are_reported_are_few(take):
    skipped = take([f"ann,a,type-{number},,1" for number in range(50)] + ["ann,a,click,,1"] * 50).skipped
    assert (len(skipped), skipped[0].reason, skipped[0].rows) == (21, "other reasons", 30)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["u,a,rating,4,1"] * 3 + ["u,a,rating,8,1"], "line 5: rating 8 is outside the scale"),
        (["u,a,click,,1", "u,a,play,,1", "u,a,skip,,1"], "2 rows are like line 3: type 'play' has no weight"),
        ([",a,click,,1"], "line 2: user is missing"),
        (["u,a,click,,1", "u,a,click,,01/02/2024"], "line 3"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_before_anything_is_written(take, store, rows, cause):
    with pytest.raises(FreshrankError, match=cause):
        take(rows)
    assert not store.client.keys()


def test_the_scale_of_the_first_import_holds_for_the_next(take, recommender):
    take(["ann,a,rating,90,1"], rating_scale="0,100")
    assert take(["bob,a,rating,80,1"]).added == 1
    assert 5 < recommender.predict("cy", "a") <= 100


def test_a_file_with_no_times_that_is_sorted_by_item_makes_no_trend_of_its_last_items(take, recommender):
    sizes = {"bestseller": 900} | {f"niche-{number}": 60 for number in range(30)}
    take([f"{item}-{user},{item}" for item, size in sizes.items() for user in range(size)], "user,item")
    assert recommender.trending(1)[0].item == "bestseller"


def test_an_import_beside_a_running_worker_counts_each_event_once(
    stack, store, topic, send, tmp_path, monkeypatch
):
    monkeypatch.setattr(importer, "BATCH_SIZE", 100)
    events, path = shop(3000), tmp_path / "events.jsonl"
    old, live = events[::2], events[1::2]  # the same users on both sides
    path.write_bytes(msgspec.json.Encoder().encode_lines(old))
    settings, ingest, waves = stack.settings(topic), importer.ingest_all, iter(range(0, len(live), 100))

    def with_traffic(batches):
        for batch, start in zip(batches, waves, strict=True):
            send(topic, live[start : start + 100])
            yield batch

    monkeypatch.setattr(importer, "ingest_all", lambda *args: ingest(*args[:-1], with_traffic(args[-1])))
    with running(settings) as until:
        until(lambda: read_status(store).workers)
        assert import_files(settings, [path], silent).added == len(old)
        until(lambda: caught_up(store, len(live)))
    assert stored_tally(store) == tally(events)
