import random
import tracemalloc

from freshrank.progress import silent
from freshrank.settings import Settings
from freshrank.sources import formats, timeline


def test_files_come_out_in_time_order_with_equal_rows_numbered(tmp_path):
    (first := tmp_path / "a.csv").write_text("user,item,ts\nu,z,\nu,d,4\nu,b,2\nu,y,\nu,a,2\nu,b,2\n")
    (second := tmp_path / "b.csv").write_text("user,item,ts\nu,c,3\n")
    with timeline.read_timeline([first, second], Settings(), None, silent) as read:
        events = [f"{event.item}{number}" for event, number in read.events(lambda _: None)]
    assert events == ["b1", "a1", "b2", "c1", "d1", "z1", "y1"]


def test_rows_are_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK_SIZE", 10_000)
    times = random.Random(0).sample(range(10**9, 2 * 10**9), 10_000)
    (path := tmp_path / "a.csv").write_text("user,item,ts\n" + "".join(f"{'u' * 500},i,{t}\n" for t in times))
    tracemalloc.start()
    try:
        with timeline.read_timeline([path], Settings(), None, silent) as read:
            assert sum(1 for _ in read.events(lambda _: None)) == len(times)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4
