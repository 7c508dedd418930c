"""Chats that grow, and notes that are edited."""

import json

import pytest

import reverie
from servers import cli


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


async def stored(memory):
    return (await memory.list(1000, order="created")).memories


async def test_a_chat_that_is_sent_after_each_turn_is_stored_once(url, memory, http, tmp_path):
    turns = chat("Hi", "Hello", "Yes", "Sure?", "Yes", "Fine")
    for size in range(1, 5):
        prompt = {"role": "system", "content": f"It is {size} o'clock"}
        written = await memory.remember_many([prompt, *turns[:size]])
    call = {"role": "assistant", "content": None, "tool_calls": [{}], "refusal": None}
    reply = await http.post("/api/agents/ada/remember_many", json={"memories": [call, *turns[:5]]})
    assert reply.json()["memory_ids"][:4] == written.memory_ids
    (tmp_path / "chat.json").write_text(json.dumps({"messages": turns}))
    done = await cli(url, "import", tmp_path / "chat.json", "--agent", "ada")
    assert done.stdout == "Imported 1 row into ada; 5 already there.\n"
    found = await stored(memory)
    assert [{"role": one.source, "content": one.content} for one in found] == turns
    assert len({one.conversation for one in found}) == 1


async def test_chats_that_open_alike_are_kept_apart_and_an_erased_one_stays_away(memory):
    chats = chat("Hi", "Hello", "Tea?", "Yes", "Bye"), chat("Hi", "Hello", "Gin?", "Yes", "Bye")
    for turns in chats:
        for size in range(1, 6):
            await memory.remember_many(turns[:size])
    found = await stored(memory)
    assert len(found) == 10 and len({one.conversation for one in found}) == 2
    await memory.erase(all=True)
    for turns in chats:
        await memory.remember_many(turns)
    assert await stored(memory) == []


async def test_a_chat_of_several_requests_keeps_its_repeats(memory):
    turns = chat(*["ok", "long " * 30_000] * 8)
    assert len(set((await memory.remember_many(turns)).memory_ids)) == 16
    with pytest.raises(reverie.InvalidInput, match=r"memories\[1\]"):
        await memory.remember_many([*chat("Hi"), {"role": "user", "content": 7}])


async def test_notes_stay_in_step_with_their_folder(url, memory, tmp_path):
    async def imported(folder, **files):
        for name, text in files.items():
            (folder / f"{name}.md").write_text(text)
        done = await cli(url, "import", folder, "--agent", "ada")
        return done.stdout, {one.content: one.memory_id for one in await stored(memory)}

    vault, other = tmp_path / "vault", tmp_path / "other"
    (vault / ".obsidian").mkdir(parents=True)
    other.mkdir()
    (vault / ".obsidian" / "hidden.md").write_text("- Not a note")
    (vault / "package.json").write_text('{"content": "Not a note"}')
    first = "- We deploy on Tuesdays\n- Bo rows\n- The code is 4711\n"
    _, before = await imported(vault, MEMORY=first, Cy="Plays chess")
    await imported(other, MEMORY="- Another project")
    await memory.erase(memory_id=before["The code is 4711"])
    (vault / "Cy.md").unlink()

    edited = "- New first\n" + first.replace("Tuesdays", "Fridays").replace("- Bo rows\n", "")
    told, after = await imported(vault, MEMORY=edited)
    assert told.startswith("Imported 1 row into ada; 1 revised; 2 forgotten")
    assert after.keys() == {"We deploy on Fridays", "New first", "Another project"}
    assert after["We deploy on Fridays"] == before["We deploy on Tuesdays"]
    assert (await imported(vault))[1] == after

    await memory.forget(after["New first"])
    _, back = await imported(vault.rename(tmp_path / "moved"), MEMORY=f"{edited}- Bo rows\n")
    assert back.keys() == {"We deploy on Fridays", "Bo rows", "Another project"}
    _, back = await imported(tmp_path / "moved", MEMORY=first)
    assert back["We deploy on Tuesdays"] == before["We deploy on Tuesdays"] and len(back) == 3


async def test_notes_that_cannot_be_read_lose_nothing(url, memory, tmp_path):
    (note := tmp_path / "notes.md").write_text("- Tea\n- Café\n")
    await cli(url, "import", note, "--agent", "ada")
    note.write_text("- Café\n", encoding="cp1252")
    done = await cli(url, "import", note, "--agent", "ada", check=False)
    assert "--encoding" in done.stderr and len(await stored(memory)) == 2


async def test_a_dry_run_needs_no_server():
    done = await cli("nats://127.0.0.1:1", "import", "--dry-run", stdin=b"content\nHi\n")
    assert done.stdout.startswith("Format: csv\n1 row to import") and "Hi" in done.stdout
