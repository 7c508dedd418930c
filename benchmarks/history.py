"""Bringing a history in: the RAM that a large export takes, and what the hook adds to a prompt."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import uvloop
from tests.support.servers import REVERIE

from benchmarks import corpus, rig

EXPORT_BYTES = 500_000_000
report = rig.Report("history")


def conversation(number: int, texts: list[str]) -> dict:
    """Most of a real export is tool results and their metadata. One chat in 200 is very long."""
    mapping, parent = {}, None
    for turn in range(1500 if number % 200 == 0 else 15):
        role = ("user", "tool", "assistant")[turn % 3]
        text = texts[(number * 15 + turn) % len(texts)]
        message = {"author": {"role": role}, "create_time": corpus.START + number * 100 + turn}
        message["content"] = {"content_type": "text", "parts": [f"{text} 🙂"]}
        message["metadata"] = {"results": [{"snippet": text}] * 120} if role == "tool" else {}
        mapping[f"n{turn}"], parent = {"message": message, "parent": parent}, f"n{turn}"
    return {"id": f"c{number}", "current_node": parent, "mapping": mapping}


async def export() -> None:
    texts = [fields["content"] for fields, _ in corpus.memories(5000)]
    with tempfile.TemporaryDirectory(dir=corpus.CACHE) as folder:
        path, size, number = Path(folder, "export.zip"), 0, 0
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("conversations.json", "w") as file,
        ):
            while size < EXPORT_BYTES:
                item = json.dumps(conversation(number, texts), ensure_ascii=False)
                size += file.write(f"{',' if number else '['}{item}".encode())
                number += 1
            file.write(b"]")
        async with rig.server() as bus, rig.running(bus, "recall"):
            for name, options in (("read", ["--dry-run"]), ("imported", ["--nats-url", bus.url])):
                command = [*REVERIE, "import", path, "--agent", "a", *options]
                seconds, peak = await asyncio.to_thread(measured, command)
                report.add(f"a 500 MB export, {name}: seconds", seconds)
                report.add(f"a 500 MB export, {name}: peak MB", peak, at_most=300)


def measured(command: list, given: str = "") -> tuple[float, float]:
    """A process's seconds and peak megabytes."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(given.encode())
        process.stdin.close()
        peak, status = 0, Path(f"/proc/{process.pid}/status")
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            peak = int(status.read_text().partition("VmHWM:")[2].partition("kB")[0] or peak)
            time.sleep(0.002)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1000


async def hook() -> None:
    for size in (1000, 100_000):
        async with rig.server(memories=size) as bus, rig.running(bus, "recall", "express"):
            command = [*REVERIE, "hook", "--agent", "a0", "--nats-url", bus.url]
            for event in ("UserPromptSubmit", "SessionStart", "Stop"):
                calls = [
                    {"hook_event_name": event, "prompt": "Help me with this. " + query}
                    | {"last_assistant_message": query}
                    for query in corpus.queries(21)
                ]
                for call in calls if event == "SessionStart" else ():
                    del call["prompt"]
                runs = [
                    await asyncio.to_thread(measured, command, json.dumps(one)) for one in calls
                ]
                spent = rig.p50([1000 * seconds for seconds, _ in runs])
                report.add(f"hook at {size:,}: {event}, p50 ms", spent, at_most=300)


async def main(names: list[str]) -> None:
    for part in [globals()[name] for name in names] or [export, hook]:
        await part()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
