from hypothesis import given
from hypothesis import strategies as st

from freshrank import Event, Model
from freshrank.model.history import appraise_all

events = st.builds(
    Event,
    user=st.sampled_from("uv"),
    item=st.sampled_from("abc"),
    type=st.sampled_from(["click", "purchase"]),
    rating=st.sampled_from([None, None, 1.0, 5.0]),
    ts=st.integers(0, 5),
    id=st.sampled_from([None, None, "x", "y"]),
)


def plain_history(model, user, sent):
    """(item, ts, weight, first, rated) of each event."""
    distinct = {}
    for number, e in enumerate(sent):
        if e.user == user:
            distinct.setdefault((e.id or number, e.item, e.type), e)
    history = sorted(distinct.values(), key=lambda e: e.ts)
    latest = {e.item: e for e in history if e.rating is not None}
    for place, e in enumerate(history):
        ruling = latest.get(e.item)
        void = ruling and (ruling.rating == 1 or (e.rating is not None and e is not ruling))
        first = e.item not in {earlier.item for earlier in history[:place]}
        yield e.item, e.ts, 0 if void else model.items.settings.type_weights[e.type], first, e is ruling


def stored_history(model, user):
    _, places = model.users.places(model.users.find([user]))
    entries = model.users.entries[places][["item", "ts", "weight", "first", "rated"]].tolist()
    return [(model.items.names[item], *rest) for item, *rest in entries]


@given(st.lists(st.lists(events, max_size=8), max_size=6))
def test_histories_are_in_time_order_without_copies_and_the_latest_rating_rules(batches):
    model = Model()
    for batch in batches:
        model.learn(batch)
    sent = [event for batch in batches for event in batch]
    for _ in ("as appended", "as loaded"):
        for user in "uv":
            assert stored_history(model, user) == list(plain_history(model, user, sent))
        appraise_all(model.items.tables, model.users.rows, model.users.entries)
    assert not model.items.tables.marks.any() and not model.items.tables.follows.any()
