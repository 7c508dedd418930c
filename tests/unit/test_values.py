import hashlib
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie import InvalidInput
from reverie.protocol import ids
from reverie.protocol.times import DAY, format_time, parse_time
from reverie_engine.embedding import chunks
from reverie_engine.embedding.vectors import dequantise, quantise
from reverie_engine.hrm import spacetime


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-05-15T14:00Z",
        "2026-05-15 14:00",
        "2026-05-15t14:00:00z",
        "2026-05-15T16:00:00.000000999+02:00",
        "2026-05-15T09:00-0500",
        "20260515T140000Z",
        1778853600,
        1778853600000,
        "1778853600",
    ],
)
def test_each_spelling_of_a_time_is_the_same_moment(spelling):
    assert format_time(parse_time(spelling, "ts")) == "2026-05-15T14:00:00Z"


@pytest.mark.parametrize(
    "text", ["yesterday", "05/06/2026", "2026", "20260515", "2026-13-01", 1e300]
)
def test_anything_else_is_not_a_time(text):
    with pytest.raises(InvalidInput, match="ts: "):
        parse_time(text, "ts")


def test_a_bare_date_as_an_upper_bound_is_the_end_of_the_day():
    assert parse_time("2026-05-15", "", upper=True) == parse_time("2026-05-16", "") - 1


def test_a_user_becomes_an_agent_by_sha256():
    expected = "u_" + hashlib.sha256(b"bo@example.com").hexdigest()[:32]
    assert ids.agent_for(None, "bo@example.com") == expected


@pytest.mark.parametrize("name", ["bo@example.com", "a.b", "*", "", "memory", "x" * 65, "ada\n"])
def test_the_error_for_a_bad_agent_id_points_to_user(name):
    with pytest.raises(InvalidInput, match="--user"):
        ids.checked_agent(name)


@given(st.text())
def test_derived_ids_are_uuid5(name):
    assert ids.derived_id(name) == str(uuid.uuid5(uuid.UUID(bytes=ids._NAMESPACE), name))


@given(st.integers(-(10**16), 10**17))
def test_harmonic_time_is_a_unit_vector(moment):
    assert spacetime.psi(moment, [moment]) == pytest.approx(1)
    assert -1 <= spacetime.psi(moment, [0])[0] <= 1 + 1e-9


def test_mass_and_recency_have_their_documented_values():
    assert spacetime.mass(0.5, 0) == 0.25 < spacetime.FLASHBULB_MASS
    assert spacetime.mass(0.8, 0.5, 2) == pytest.approx(0.64 * 2 * 2**0.3)
    recency = spacetime.recency(np.array([30 * DAY, -DAY]), 0.25, np.array([0.5, 0]), 0.3)
    assert recency == pytest.approx([1.35 / (1 + 0.3 * np.log(31) / 1.25), 1])


def test_quantising_twice_changes_nothing_more():
    values = np.random.default_rng(0).normal(size=384)
    once = quantise(values)
    assert dequantise(once) @ values / np.linalg.norm(values) > 0.9999
    assert quantise(dequantise(once)) == once


@given(st.lists(st.sampled_from(["word ", "A sentence. ", "文字", "\n", "x" * 900]), max_size=300))
def test_chunks_hold_all_of_a_text(parts):
    text = "".join(parts)
    passages = chunks.split(text, 384)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(len(passage.encode()) <= 700 for passage in passages)
