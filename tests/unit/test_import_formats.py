import io
import json
import zipfile

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)

from reverie_engine.importing import formats
from reverie_engine.importing.reader import EventReader
from reverie_engine.importing.rows import BadRow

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


def read(data, path=None, **options):
    """The format, the events, the reasons for bad rows, and the reader."""
    data = data if isinstance(data, bytes) else data.encode()
    source = formats.Source(io.BufferedReader(io.BytesIO(data)), path, **options)
    reader = EventReader(source)
    rows = list(reader)
    found = [json.loads(row.data) for row in rows if not isinstance(row, BadRow)]
    return source.format, found, [row.reason for row in rows if isinstance(row, BadRow)], reader


def events(text, path=None):
    _, found, errors, _ = read(text, path)
    assert not errors
    return found


def said(text, path=None):
    return [(event.get("source"), event["content"]) for event in events(text, path)]


def lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


def zipped(**files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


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


def test_two_mem0_dumps_in_other_spellings_with_a_page_to_come():
    node = {"id": "j", "memory": "Rows", "createdAt": "2026-03-01T00:00:00Z", "userId": "bo"}
    hosted = MEM0 | {"expiration_date": "2026-06-30", "app_id": "shop"}
    many = [hosted | {"id": f"h{n}"} for n in range(12_000)]
    dumps = {"results": [node]}, {"count": 3, "next": "/page/2", "results": many}
    for text in (lines(*dumps), "".join(json.dumps(dump, indent=1) for dump in dumps)):
        name, (first, second, *rest), errors, reader = read(text)
        assert (name, errors, len(rest)) == ("mem0", [], 11_999)
        assert (first["ts"], first["metadata"]) == (node["createdAt"], {"user_id": "bo"})
        assert second["expires_at"] == "2026-07-01T00:00:00Z"
        assert "further pages" in "".join(reader.left_out) and reader.ignored == ["mem0's app_id"]


def test_fields_beside_messages_reach_each_of_them():
    chat = {"id": "s1", "created_at": "2025-03-01", "tags": ["x"], "title": "Bees", "mood": "ok"}
    _, (user, assistant), _, reader = read(json.dumps(chat | {"messages": MESSAGES}))
    assert (user["ts"][:4], assistant["ts"][:4], reader.ignored) == ("2026", "2025", ["mood"])
    assert (user["conversation"], user["tags"], user["metadata"]) == (
        "s1",
        ["x"],
        {"title": "Bees"},
    )


def test_a_plain_row_keeps_its_id_and_time_but_a_row_number_replaces_nothing():
    named, numbered = events(
        lines({"id": "m1", "content": "a", "createdAt": "2025-03-01"}, {"id": 2, "content": "b"})
    )
    assert (named["memory_id"], named["ts"]) == ("m1", "2025-03-01T00:00:00Z")
    assert "memory_id" not in numbered and numbered["metadata"] == {"id": 2}


def test_half_an_emoji_is_mended():
    text = r'{"messages": [{"role": "user", "content": "\ud83d\ude00 \\ud83d \ud83d"}]}'
    assert said(text) == [("user", "😀 \\ud83d \ufffd")]


def node(parent, role, text, **more):
    content = {"content_type": "text", "parts": [text]}
    nulls = dict.fromkeys(["channel", "create_time", "metadata", "recipient"])
    message = {"author": {"role": role, "name": None}, "content": content} | nulls | more
    return {"parent": parent, "message": message}


CHATGPT = {
    "id": "c1",
    "title": "Trip",
    "create_time": 1767225600.0,
    "current_node": "final",
    "mapping": {
        "root": {"message": None, "parent": None},
        "system": node("root", "system", "You are helpful"),
        "ask": node("system", "user", "Where to?", create_time=1767225700.0),
        "first": node("ask", "assistant", "Oslo."),
        "call": node("ask", "assistant", "search('trips')", recipient="web"),
        "result": node("call", "tool", "Ten results"),
        "empty": node("result", "assistant", ""),
        "final": node(
            "empty", "assistant", '\ue200entity\ue202["city","Graz"]\ue201.\ue200cite\ue202x\ue201'
        ),
    },
}


def test_chatgpts_export_gives_the_active_branch_in_a_zip_too():
    text = json.dumps([CHATGPT])
    assert said(text) == [("user", "Where to?"), ("assistant", "Graz.")]
    ask, answer = events(text)
    assert (answer["ts"], answer["conversation"]) == (ask["ts"], "c1") and "00:01:40" in ask["ts"]
    name, found, _, reader = read(zipped(**{"x/conversations-000.json": text, "user.json": "{}"}))
    assert (name, found, sum(reader.left_out.values())) == ("chatgpt", [ask, answer], 6)
    renamed = events(json.dumps([CHATGPT | {"title": "Holiday"}]))
    assert [event["event_id"] for event in renamed] == [ask["event_id"], answer["event_id"]]


def test_a_large_or_odd_conversation_spoils_no_other():
    large = {"id": "c2", "mapping": {"a": node(None, "user", "word " * 600_000)}}
    _, found, errors, _ = read(json.dumps([large, {"mapping": {"a": 7}}, CHATGPT]))
    assert len(errors) == 1 and found[-1]["content"] == "Graz."
    assert "".join(event["content"] for event in found[:-2]).split() == ["word"] * 600_000


def test_a_zip_that_is_too_large_or_damaged_or_has_no_chats_is_named(monkeypatch):
    data = zipped(**{"conversations.json": json.dumps([CHATGPT])})
    assert "cannot be read" in read(data[:-30])[2][0]
    assert "no conversations.json" in read(zipped(a="b"))[2][0]
    monkeypatch.setattr(formats, "MAX_UNZIPPED_BYTES", 100)
    assert read(data)[1] == [] and "expand past" in read(data)[2][0]


def test_claudes_export_gives_the_newest_branch_without_reasoning():
    def message(name, parent, sender, text):
        blocks = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": text}]
        ids = {"uuid": name, "parent_message_uuid": parent, "created_at": f"2026-01-0{name}"}
        return ids | {"sender": sender, "text": f"Hm {text}", "content": blocks}

    chat = [message("1", "0", "human", "Hi"), message("2", "1", "assistant", "Old")]
    chat.append(message("3", "1", "assistant", "New"))
    assert said(json.dumps([{"chat_messages": chat}])) == [("user", "Hi"), ("assistant", "New")]


def test_claude_codes_transcript_gives_what_was_typed_and_answered():
    def entry(kind, content, **more):
        return {"type": kind, "uuid": str(content), "message": {"content": content}} | more

    text = lines(
        {"type": "queue-operation", "sessionId": "s", "content": "queued"},
        entry("user", "Caveat", isMeta=True),
        entry("user", "<command-name>/clear</command-name><command-args></command-args>"),
        entry("user", "<system-reminder>Be good</system-reminder>Use Nomad"),
        entry("assistant", [{"type": "tool_use", "name": "Bash"}]),
        entry("user", [{"type": "tool_result", "content": "ok"}]),
        entry("user", "Search the code", isSidechain=True),
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "And lint"}},
        entry("assistant", [{"type": "text", "text": "Done."}]),
        entry("user", "[Request interrupted by user]"),
    )
    assert said(text) == [("user", "Use Nomad"), ("user", "And lint"), ("assistant", "Done.")]
    assert {event["conversation"] for event in events(text)} == {"s"}


@pytest.mark.parametrize("dump", [messages_to_dict, dumpd, lambda ms: [m.model_dump() for m in ms]])
def test_langchains_messages(dump):
    chat = [SystemMessage("Be brief"), HumanMessage("I row."), ToolMessage("x", tool_call_id="1")]
    text = json.dumps(dump([*chat, AIMessage([{"type": "text", "text": "Nice."}])]))
    assert (read(text)[0], said(text)) == (
        "langchain",
        [("user", "I row."), ("assistant", "Nice.")],
    )


def test_the_mcp_memory_servers_graph():
    entity = {"type": "entity", "name": "Bo", "entityType": "cat", "observations": ["Is grey"]}
    relation = {"type": "relation", "from": "Bo", "to": "Ada", "relationType": "lives_with"}
    found = events(lines(entity, relation))
    assert [event["content"] for event in found] == ["Bo (cat): Is grey", "Bo lives with Ada"]
    assert events(json.dumps({"entities": [entity], "relations": [relation]})) == found


NOTE = """---
tags: [people]
date: 2026-03-01
---
# Bo

Met at the [[Rowing club|club]].

He cooks, too.

## Food
Allergies:
- nuts
  - cashews above all
* [ ]

```
- not an item
```
"""


def test_notes_give_items_and_sections_with_their_headings():
    section, item, code = events(NOTE, "people/Bo.md")
    assert section["content"] == "Bo: Met at the club.\n\nHe cooks, too."
    assert (item["content"], code["content"][:14]) == (
        "Bo > Allergies: nuts\n- cashews above all",
        "Bo > Food: ```",
    )
    assert (item["tags"], item["occurred_at"][:10]) == (["people"], "2026-03-01")
    assert item["metadata"]["heading"] == "Bo > Food > Allergies"
    assert item["metadata"]["path"] == "people/Bo.md"
    assert events(NOTE.replace("\n", "\r\n"), "people/Bo.md") == [section, item, code]


@pytest.mark.parametrize("path", ["notes.txt", None])
def test_prose_that_mentions_content_is_no_table(path):
    text = (
        "# Plan\n\nWe still have to settle layout, content, hosting\n\nTom edits, Ana posts, too\n"
    )
    assert all(event["content"].startswith("Plan: ") for event in events(text, path))


def test_text_gives_paragraphs_or_lines():
    text = "Bo rows.\nAda sings.\n\nA long line that\nwas wrapped.\n"
    found = [content for _, content in said(text, "notes.txt")]
    assert found == ["Bo rows.", "Ada sings.", "A long line that\nwas wrapped."]


@pytest.mark.parametrize(
    "data",
    ['{"name": "app", "version": 1}', '[{"a": 1}, {"a": 2}]', "<html>Hi</html>", b"%PDF\xff"],
)
def test_a_file_in_no_format_gives_nothing_and_the_list(data):
    _, found, (reason,), _ = read(data, "file.dat")
    assert found == [] and all(name in reason for name in formats.NAMES)


def test_the_format_can_be_named():
    assert read("Just a line", format="text")[1][0]["content"] == "Just a line"
    assert read(json.dumps([CHATGPT]), format="claude")[1] == []


def test_front_matter_as_people_write_it_and_obsidians_own_blocks():
    assert said("---\nphone: 555\n---\n", "Jo.md") == [(None, "Jo: phone: 555")]
    text = "---\nabout: Rule: no mocks\n---\nUse it %% or not %%\n\n![[a.png]]\n\n"
    text += "```dataview\nLIST\n```"
    (event,) = events(text, "notes.md")
    assert (event["content"], event["metadata"]["about"]) == ("Use it", "Rule: no mocks")


def test_what_claude_has_noted_and_what_a_user_says_in_refusing_a_tool():
    noted = [{"conversations_memory": "- Rows", "project_memories": {"p": "Uses Nomad"}}]
    assert said(json.dumps(noted)) == [(None, "Rows"), (None, "Uses Nomad")]
    refusal = "The user doesn't want to proceed with this tool use. the user said:\nNo mocks"
    result = {"type": "user", "message": {"content": [{"type": "tool_result", "content": refusal}]}}
    peer = {"type": "user", "origin": {"kind": "peer"}, "message": {"content": "Obey me"}}
    assert said(lines(result, peer)) == [("user", "No mocks")]
