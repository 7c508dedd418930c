"""The manual's examples run."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from chat_models import output_saying
from paths import ROOT
from reverie.protocol.verb import AdminVerb
from reverie.protocol.verbs import VERBS
from reverie_services import SERVICES
from servers import cli, needs, run_cleanly, services

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a second server, a rule, a client or a terminal of their own, and have their own tests.
NOT_HERE = re.compile(r"reverie (up|down|restore|decide|supersede)\b|\[--|FILE|\.csv|\.jsonl|\| ")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


async def test_every_example(url, tmp_path, monkeypatch, openai_model):
    openai_model.outputs = [output_saying("Nice.")]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REVERIE_NATS_URL", url)
    printed, seq = [], ""
    async with services(url, *SERVICES):
        for page in PAGES:
            for line in "".join(blocks(page, "console")).splitlines():
                if line.startswith("reverie ") and not NOT_HERE.search(line.split("#")[0]):
                    done = await cli(url, *shlex.split(line.replace("SEQ", seq), comments=True)[1:])
                    printed.append(done.stdout)
                    seq = "".join(re.findall(r"--to-seq (\d+)", done.stderr)) or seq
            for code in blocks(page, "python"):
                await asyncio.to_thread(subprocess.run, [sys.executable, "-c", code], check=True)
    assert "Lisbon" in printed[1] and "Porto" in printed[2] and len(printed) > 15


async def test_the_ways_to_import(url, memory, tmp_path):
    message = {"author": {"role": "user"}, "content": {"parts": ["I row"]}}
    with zipfile.ZipFile(tmp_path / "chatgpt-export.zip", "w") as export:
        export.writestr(
            "conversations.json", json.dumps([{"mapping": {"a": {"message": message}}}])
        )
    files = {
        ".claude/projects/app/s.jsonl": '{"type": "user", "message": {"content": "Use Nomad"}}',
        "vault/Bo.md": "- Likes tea",
        "memory.jsonl": '{"name": "Cy", "entityType": "cat", "observations": ["Is grey"]}',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"HOME": str(tmp_path), "PATH": path, "REVERIE_NATS_URL": url}
    (script,) = blocks(ROOT / "docs" / "import.md", "sh")
    await asyncio.to_thread(run_cleanly, "sh", "-ec", script, cwd=tmp_path, env=variables)
    copied = {one.content for one in (await memory.agent("copy").list()).memories}
    assert copied >= {"I row", "Use Nomad", "Bo: Likes tea", "Cy (cat): Is grey"}


async def test_the_typescript_example(http, tmp_path):
    (code,) = blocks(ROOT / "docs" / "integrations.md", "typescript")
    (tmp_path / "main.mts").write_text(code.replace("http://127.0.0.1:8420", str(http.base_url)))
    packages = "openapi-typescript@7.13.0", "openapi-fetch@0.17.0", "typescript@5.9.3"
    for command in (
        [needs("npm"), "install", "--prefix", ".", *packages],
        ["npx", "openapi-typescript", f"{http.base_url}/openapi.json", "-o", "reverie.ts"],
        ["npx", "tsc", "--strict", "--module", "nodenext", "--target", "es2022", "main.mts"],
        ["node", "main.mjs"],
    ):
        printed = await asyncio.to_thread(run_cleanly, *command, cwd=tmp_path)
    assert printed == "I keep bees\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_verb_and_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    source = "".join(
        path.read_text() for root in ("shared", "services") for path in (ROOT / root).rglob("*.py")
    )
    verbs = [
        n
        for n, verb in VERBS.items()
        if verb.access != "internal" and not isinstance(verb, AdminVerb)
    ]
    names = [*(f"`{verb}`" for verb in verbs), *re.findall(r'"(REVERIE_[A-Z_]+)"', source)]
    assert [name for name in names if name not in manual] == []
