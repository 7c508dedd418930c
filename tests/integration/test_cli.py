import json

from servers import LocalNats, cli, free_port, services


async def test_each_field_is_an_option(memory, url):
    await cli(
        url,
        *("remember", "Ada plays chess", "--user", "ada@example.com", "--memory-id", "m"),
        *("--tags", "game,hobby", "--metadata", '{"level": 3}', "--importance", "0.9"),
        *("--ts", "3d"),
    )
    ask = ("recall", "board games", "--user", "ada@example.com", "--json")
    done = await cli(url, *ask, "-k", "1", "--tag", "game", "--where", '{"level": {"$gt": 2}}')
    (hit,) = json.loads(done.stdout)["results"]
    assert (hit["memory_id"], hit["tags"], hit["importance"]) == ("m", ["game", "hobby"], 0.9)
    assert json.loads((await cli(url, *ask, "--as-of", "4d")).stdout)["results"] == []


async def test_control_characters_never_reach_the_terminal(memory, url):
    await memory.remember("red \x1b[31m\x9b alert\nnext", memory_id="id\x07")
    for form in ([], ["--json"]):
        output = (await cli(url, "list", "--agent", "ada", *form)).stdout
        assert "alert" in output and not set(output) & set("\x1b\x9b\x07")


async def test_mistakes_exit_non_zero_with_one_line(memory, url):
    for arguments, cause in [
        (["stats", "--agent", "a.b"], "--user"),
        (["stats", "--agent", "ada", "--as-of", "soon"], "is not a time"),
        (["get", "nothing", "--agent", "ada"], "does not exist"),
        (["forget", "--agent", "ada"], "exactly one of"),
        (["agents", "--nats-url", f"nats://me:secret@127.0.0.1:{free_port()}"], "cannot reach"),
    ]:
        done = await cli(url, *arguments, check=False)
        assert done.returncode and cause in done.stderr and done.stderr.count("\n") == 1
        assert "secret" not in done.stderr


async def test_init_status_agents_and_rejected(url):
    assert "created" in (await cli(url, "events", "init")).stdout
    assert json.loads((await cli(url, "events", "init", "--json")).stdout)["created"] == []
    assert (await cli(url, "status", check=False)).returncode == 1
    async with services(url, "recall"):
        await cli(url, "status", "--service", "recall")
        await cli(url, "remember", "Hello", "--agent", "ada")
        assert (await cli(url, "agents")).stdout.split() == ["AGENT", "MEMORIES", "ada", "1"]
        assert "None rejected" in (await cli(url, "events", "rejected")).stderr


async def test_an_export_imports_to_the_same_digests(memory, url, tmp_path):
    await cli(url, "import", "--sample", "--agent", "ada")
    await memory.remember("A fact with no ids of its own")
    exported = (await cli(url, "export", "--agent", "ada")).stdout
    with LocalNats(tmp_path / "other") as other:
        async with services(other.url, "recall"):
            await cli(other.url, "import", "-", "--agent", "ada", stdin=exported.encode())
            for cut in ([], ["--as-of", "2026-03-01"]):
                ask = ("stats", "--agent", "ada", "--json", *cut)
                here, there = [json.loads((await cli(u, *ask)).stdout) for u in (url, other.url)]
                assert here["digest"] == there["digest"] and here["count"] > 0
