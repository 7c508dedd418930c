"""Fuzzing, and input past the limits."""

import io
import struct
import time
import tracemalloc
from contextlib import suppress

import msgspec
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import reverie
from histories import as_log, folded, random_events
from reverie.protocol import events
from reverie.protocol.views import ReadRequest
from reverie_engine.embedding import chunks
from reverie_engine.hrm.fold import fold
from reverie_engine.messages import Message
from reverie_engine.reading.views import view_of
from reverie_engine.storage import hrm_file, packing
from reverie_engine.text import terms
from reverie_engine.text.dates import named_periods
from reverie_services.recall.categories.statements import Reading
from reverie_services.worlds.claims import claims_in

FIELDS = sorted({name for kind in events.KINDS.values() for name in kind.__struct_fields__})
OPERATORS = ["$and", "$or", "$eq", "$ne", "$gt", "$lte", "$in", "$x", "n", "n.m", ""]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)


def json_values(keys):
    def nested(inner):
        return st.lists(inner, max_size=3) | st.dictionaries(
            st.sampled_from(keys), inner, max_size=4
        )

    return st.recursive(SCALARS, nested, max_leaves=12)


@pytest.fixture(scope="module")
def hrm():
    return folded(as_log(random_events(0)))


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(events.KINDS)),
    st.dictionaries(st.sampled_from(FIELDS), json_values(FIELDS), max_size=5),
)
def test_any_event_is_applied_or_listed(kind, fields):
    empty = folded([])
    body = {"content": "x", "memory_id": "m"} | fields
    fold(empty, kind, Message(1, 10**18, "", msgspec.json.encode(body)))
    assert empty.progress.seq == 1 or empty.progress.erasures
    assert b"".join(hrm_file.encode(empty, 0, 1))


@settings(max_examples=400)
@given(where=st.dictionaries(st.sampled_from(OPERATORS), json_values(OPERATORS), max_size=3))
def test_any_filter_gives_a_mask_or_a_clear_error(hrm, where):
    with suppress(reverie.InvalidInput):
        view = view_of(hrm, ReadRequest(where=where), 2 * 10**15)
        assert not (view.admitted & ~view.facts).any()


def test_a_decompression_bomb_is_refused_in_little_memory():
    sound = b"".join(hrm_file.encode(folded([]), 0, 0))
    header = msgspec.json.decode(sound[16 : 16 + struct.unpack("<I", sound[12:16])[0]])
    header = msgspec.json.encode(header | {"columns": [["rows.seq", "q", 10**12]]})
    for raw_size in (1 << 20, 1 << 28):
        frame = zstandard.compress(bytes(raw_size))
        for stored in (frame, frame.ljust(1 << 14, b"\0")) if raw_size > 1 << 20 else (frame,):
            block = struct.pack("<II", len(stored), len(frame)) + stored
            bomb = packing.MAGIC + struct.pack("<II", 1, len(header)) + header + block * 100
            tracemalloc.start()
            with pytest.raises(reverie.Damaged):
                hrm_file.read(io.BytesIO(bomb), "f")
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 8 << 20


@pytest.mark.parametrize(
    "piece", ["a", "a-", ". ", ".", "é", "字", "1 ", "Rex is a ", '"content":"\\', " ", ", Bo"]
)
def test_no_text_takes_quadratic_time(piece):
    def seconds(text):
        started = time.process_time()
        (
            terms.terms_of(text),
            terms.substance(text),
            list(terms.sentences(text)),
            chunks.split(text, 384),
        )
        Reading(text, None, {}).features, claims_in(text, None), named_periods(text, 0)
        fold(folded([]), "remember", Message(1, 0, "", text.encode()))
        return time.process_time() - started

    assert seconds(piece * 40_000) < 40 * seconds(piece * 4000) + 0.1
