"""Events from bare NATS clients."""

import json

import pytest

import reverie
from reverie_engine.log import streams


async def publish(bus, kind, body, agent="ada"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return (await bus.store([(f"KANNAKA.events.{agent}.memory.{kind}", data)]))[0]


SEED_REMEMBER = {
    "event_id": "0b1f6f0e-1111-4222-8333-444455556666",
    "agent_id": "Kannaka",
    "memory_id": "m1",
    "content": "The kettle is in the left cupboard",
    "importance": 0.7,
    "modality": "semantic",
    "ts": "2026-05-15T14:00:00Z",
}


async def test_the_seeds_payloads_work_with_no_headers(memory, bus):
    await publish(bus, "remember", SEED_REMEMBER)
    (hit,) = await memory.recall("where is the kettle?")
    assert (hit.memory_id, hit.importance, hit.modality) == ("m1", 0.7, "semantic")
    await publish(bus, "forget", {"event_id": "e2", "memory_id": "m1", "ts": "2026-05-16T00:00Z"})
    assert len(await memory.recall("kettle")) == 0
    assert len(await memory.recall("kettle", as_of="2026-05-15")) == 1
    assert (await memory.agent("Kannaka").stats()).count == 0


async def test_kannakas_subject_order_works(memory, bus):
    body = {"content": "Radio is on", "ts": 1778853600000, "schema_version": "1.0", "extra": 1}
    for kind, event in [("remember", body), ("remember", {"memory_id": "x"}), ("recall", {})]:
        await bus.store([(f"KANNAKA.events.memory.ada.{kind}", json.dumps(event).encode())])
    (found,) = (await memory.list()).memories
    assert found.ts.isoformat() == "2026-05-15T14:00:00+00:00"
    (rejected,) = (await memory.rejected()).rejected
    assert "content" in rejected.reason


async def test_a_repeated_event_id_changes_nothing(memory, bus):
    seq = await publish(bus, "remember", SEED_REMEMBER)
    before = await memory.stats(at="2027-01-01", after_seq=seq)
    await publish(bus, "remember", SEED_REMEMBER | {"content": "Something else"})
    assert await memory.stats(at="2027-01-01") == before
    await publish(bus, "remember", SEED_REMEMBER, agent="bo")
    assert (await memory.agent("bo").stats()).count == 1


BAD = {
    "not valid JSON": b"{nope",
    "JSON is malformed": b'{"content": "x", "importance": NaN}',
    "Expected `object`": b"[1]",
    "`$.content`": {"content": 42},
    "`$.importance`": {"content": "x", "importance": 1.5},
    "required field `content`": {"content": ""},
    "content is empty": {"content": " \n"},
    "256 KiB": {"content": "x" * (256 * 1024 + 1)},
    "schema_version": {"content": "x", "schema_version": 2},
    "is not a time": {"content": "x", "ts": "last week"},
    "8 levels": {"content": "x", "metadata": json.loads('{"a":' * 9 + "1" + "}" * 9)},
    "16 KiB": {"content": "x", "metadata": {"a": "x" * 17_000}},
    "`$.tags`": {"content": "x", "tags": ["t"] * 65},
    "nested too deeply": b'{"content": "x", "metadata": ' + b'{"a":' * 100_000,
    "UTF-8": b'{"content": "\xff"}',
}


async def test_bad_events_are_listed_with_reasons_and_stop_nothing(memory, bus):
    for body in BAD.values():
        await publish(bus, "remember", body)
    await publish(bus, "sing", {"content": "la"})
    await publish(bus, "revise", {"memory_id": "nobody", "content": "x"})
    await publish(bus, "remember", {"content": "x"}, agent="not@valid")
    await publish(bus, "remember", {"content": "Still working"})
    stats = await memory.stats()
    assert (stats.count, stats.rejected) == (1, len(BAD) + 2)
    listed = (await memory.all_rejected()).rejected
    expected = [*BAD, "unknown kind", "no memory", "--user"]
    for cause, rejection in zip(expected, listed, strict=True):
        assert cause in rejection.reason
    assert (await memory.agents()).agents == ["ada"]


async def test_null_empty_and_gos_zero_time_are_absent(memory, bus):
    absent = {"memory_id": "", "importance": None, "source": "", "tags": None, "arousal": ""}
    times = {"ts": "0001-01-01T00:00:00Z", "expires_at": "0001-01-01T00:00:00Z", "occurred_at": ""}
    await publish(bus, "remember", {"content": "x", "metadata": {"kept": ""}} | absent | times)
    (found,) = (await memory.list()).memories
    assert (found.importance, found.source, found.expires_at) == (0.5, None, None)
    assert found.occurred_at == found.ts and found.ts.year > 2024
    assert found.metadata == {"kept": ""}


async def test_a_read_sees_every_acknowledged_write(memory, bus):
    for count in range(1, 60):
        await publish(bus, "remember", {"content": f"note {count}"})
        assert (await memory.stats()).count == count


async def test_a_stream_that_would_drop_events_is_refused(bus):
    config = (await bus.jetstream(f"STREAM.INFO.{streams.MEMORY}"))["config"]
    await bus.jetstream(f"STREAM.UPDATE.{streams.MEMORY}", config | {"max_age": 10**15})
    with pytest.raises(reverie.Unavailable, match="max_age"):
        await streams.declare_streams(bus)
