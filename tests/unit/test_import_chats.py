import io
import json

import pytest

from reverie_engine.importing.reader import EventReader

MESSAGES = [
    {"role": "user", "content": "I moved to Lisbon", "timestamp": "2026-05-01T10:00:00Z"},
    {"role": "assistant", "content": None, "tool_calls": [{}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Noted."}, {"type": "image"}]},
]
MEM0 = {
    "id": "m1",
    "memory": "Likes tea",
    "hash": "h",
    "metadata": {"topic": "food"},
    "created_at": "2026-01-01T02:00:00-08:00",
    "updated_at": "2026-02-01T10:00:00Z",
    "user_id": "ada",
}


def events(text):
    return [
        json.loads(row.data) for row in EventReader(io.BufferedReader(io.BytesIO(text.encode())))
    ]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(MESSAGES),
        json.dumps({"messages": MESSAGES}, indent=1),
        "\n".join(map(json.dumps, MESSAGES)),
    ],
)
def test_messages_become_turns_of_one_conversation(text):
    user, assistant = events(text)
    assert (user["source"], user["ts"], assistant["content"]) == (
        "user",
        "2026-05-01T10:00:00Z",
        "Noted.",
    )
    assert user["conversation"] == assistant["conversation"]
    assert [user, assistant] == events(json.dumps(MESSAGES))


def test_each_list_of_messages_is_its_own_conversation():
    chats = [{"messages": [{"role": "user", "content": text}]} for text in "ab"]
    assert len({event["conversation"] for event in events("\n".join(map(json.dumps, chats)))}) == 2


@pytest.mark.parametrize("wrap", [list, lambda items: {"results": items, "relations": [{"a": 1}]}])
def test_mem0s_memories_keep_their_times_and_metadata(wrap):
    first, *rest = events(json.dumps(wrap([MEM0 | {"id": f"m{n}"} for n in range(15_000)])))
    assert (first["memory_id"], first["ts"], len(rest)) == ("m0", MEM0["updated_at"], 14_999)
    assert first["occurred_at"] == "2026-01-01T10:00:00Z"
    assert first["metadata"] == {"user_id": "ada", "topic": "food"}
