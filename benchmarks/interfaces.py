"""Every verb through every interface, on a small store and on a large one."""

import asyncio
import itertools
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import mcp
import uvloop
from tests.support.servers import free_port

import reverie
from benchmarks import corpus, rig
from reverie_services import SERVICES

NOT_BY_COMMAND = ("erase", "constellation")  # one waits for replay, and the other has none
report = rig.Report("interfaces")


class Http:
    """One kept-alive connection. httpx would add more time of its own than the gateway does."""

    async def open(self, port: int) -> "Http":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        return self

    async def send(self, method: str, path: str, fields: dict | None = None) -> dict:
        body = json.dumps(fields).encode() if fields is not None else b""
        head = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        self._writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        answer = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        size = int(answer.split(b"content-length: ")[1].split()[0])
        data = await self._reader.readexactly(size)
        assert answer.startswith(b"http/1.1 200"), data
        return json.loads(data) if size < 100_000 else {}


def requests_of(ids: list[str], seq: int) -> dict:
    """A name is a verb, and perhaps the option that is being timed."""
    forgotten = []

    def forget() -> dict:
        forgotten.append(ids.pop())
        return {"memory_id": forgotten[-1]}

    queries = itertools.cycle(corpus.queries(400, seed=7))
    texts = (fields["content"] for fields, _ in corpus.memories(5000, seed=5))
    return {
        "recall": lambda: {"query": next(queries)},
        "recall context": lambda: {"query": next(queries), "context": 2},
        "recall also": lambda: {"query": next(queries), "also": ["team"]},
        "recall rerank": lambda: {"query": next(queries), "rerank": True},
        "get": lambda: {"memory_id": ids[0]},
        "history": lambda: {"memory_id": ids[0]},
        "list": dict,
        "stats": dict,
        "diff": lambda: {"since": "2023-06-01", "until": "2023-06-01T01:00"},
        "express": lambda: {"query": next(queries)},
        "express profile": dict,
        "suggestions": dict,
        "constellation": lambda: {"limit": 1000},
        "wander": lambda: {"prompt": next(queries)},
        "dream": lambda: {"prompt": next(queries)},
        "dreams": dict,
        "imagine": dict,
        "categorize": lambda: {"entity": "Caroline"},
        "rules": lambda: {"limit": 20},
        "observations": lambda: {"limit": 100},
        "trust": lambda: {"source": "bo", "trust": 0.6},
        "identity": dict,
        "remember": lambda: {"content": next(texts)},
        "remember similar": lambda: {"content": next(texts), "similar": 3},
        "remember_many": lambda: {"memories": [{"content": next(texts)} for _ in range(2)]},
        "revise": lambda: {"memory_id": ids[0], "importance": random.random()},
        "supersede": lambda: {"memory_id": ids.pop(), "by": ids[0]},
        "forget": forget,
        "unforget": lambda: {"memory_id": forgotten.pop()},
        "share": lambda: {"readers": [f"b{random.randrange(10**6)}"]},
        "retention": lambda: {"keep_history": f"{random.randrange(5000, 9000)}d"},
        "prune dry_run": lambda: {"dry_run": True},
        "rollback dry_run": lambda: {"to_seq": seq, "dry_run": True},
        "erase": lambda: {"memory_id": ids.pop()},
    }


def option(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    return (
        flag
        if value is True
        else f"{flag}={value if isinstance(value, str) else json.dumps(value)}"
    )


async def every_verb(size: int) -> None:
    """Replay is left out, since an erasure's deleting would run beside the measurements."""
    port = free_port()
    names = [name for name in SERVICES if name != "replay" and (name != "worlds" or size <= 1000)]
    async with (
        rig.server(memories=size) as bus,
        rig.running(bus, *names, REVERIE_HTTP_PORT=str(port), REVERIE_RERANKER=corpus.RERANKER),
        reverie.connect(bus.url, agent="a0") as memory,
        mcp.Client(f"http://127.0.0.1:{port}/mcp?agent=a0") as session,
    ):
        http = Http()
        ids = [one.memory_id for one in (await memory.list(300)).memories]
        team = memory.agent("team")
        await team.share(["a0"])
        written = await team.remember_many([fields for fields, _ in corpus.memories(200, seed=6)])
        await team.stats(after_seq=written.seq)
        tools = {
            tool.name: tool.input_schema["properties"]
            for tool in (await session.list_tools()).tools
        }

        async def over_nats(verb: str, fields: dict) -> None:
            reply = await bus.request(f"KANNAKA.api.a0.{verb}", json.dumps(fields).encode(), 60, "")
            assert not reply.headers, reply.data

        async def by_command(verb: str, fields: dict) -> None:
            options = [option(name, value) for name, value in fields.items()]
            await rig.command(bus, verb, "--agent", "a0", "--json", *options)

        interfaces = {
            "NATS": over_nats,
            "Python": lambda verb, fields: getattr(memory, verb)(**fields),
            "HTTP": lambda verb, fields: http.send("POST", f"/api/agents/a0/{verb}", fields),
            "MCP": session.call_tool,
            "CLI": by_command,
        }
        print(f"{size:,} memories, p50 in ms: | verb | {' | '.join(interfaces)} |")
        for label, make in requests_of(ids, written.seq).items():
            verb, _, timed = label.partition(" ")
            is_tool = verb in tools and timed in ("", "profile", *tools[verb])
            if verb in ("rules", "observations") and "worlds" not in names:
                continue
            cells = []
            for name, call in interfaces.items():
                if (name == "MCP" and not is_tool) or (name == "CLI" and verb in NOT_BY_COMMAND):
                    cells.append("")
                    continue
                if name == "HTTP":  # the gateway closes an idle connection
                    await http.open(port)
                inputs = (make() for _ in range(1 if name == "CLI" else 12))
                spent = await rig.latencies(lambda f, c=call, v=verb: c(v, f), inputs, warm_up=0)
                cells.append(f"{rig.p50(spent):.1f}")
                if max(spent) > 1000:
                    print(f"  the slowest {label} through {name} took {max(spent):,.0f} ms")
            print(f"| `{label}` | {' | '.join(cells)} |", flush=True)


def process_ms(*command: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        return 1000 * (time.perf_counter() - started)

    return rig.p50([once() for _ in range(11)])


async def targets() -> None:
    port = free_port()
    async with (
        rig.server(memories=10_000) as bus,
        rig.running(bus, "recall", "gateway", REVERIE_HTTP_PORT=str(port)),
    ):
        http = await Http().open(port)
        calls = {
            "NATS": lambda q: bus.request(
                "KANNAKA.api.a0.recall", json.dumps({"query": q}).encode(), 5, ""
            ),
            "HTTP": lambda q: http.send("POST", "/api/agents/a0/recall", {"query": q}),
        }
        p50s = await rig.interleaved(calls, corpus.queries(400))
        report.add("HTTP recall / NATS recall", p50s["HTTP"] / p50s["NATS"], at_most=1.3)
        moments = [corpus.START + corpus.SPAN - 600 * step for step in range(25)]
        spent = await rig.latencies(
            lambda to: http.send("GET", f"/api/hrm/replay?agent=a0&to={to}"), moments
        )
        report.add("a constellation of 10,000 at a new time, ms", rig.p50(spent), at_most=150)
        command = Path(sys.executable).with_name("reverie")
        ours = process_ms(command, "recall", "deadline", "--agent", "a0", "--nats-url", bus.url)
        floor = process_ms(sys.executable, "-c", "import asyncio")
        report.add("reverie recall / python -c 'import asyncio'", ours / floor, at_most=8)


async def main(sizes: list[int]) -> None:
    await targets()
    for size in sizes:
        await every_verb(size)


if __name__ == "__main__":
    uvloop.run(main([int(size) for size in sys.argv[1:]] or [1000, 1_000_000]))
