"""`reverie-client`, installed by itself."""

import ast
import asyncio
import sys

from nats.aio.client import Client as NatsClient

from paths import ROOT
from servers import needs, run_cleanly

PROGRAM = """
import sys
import reverie

with reverie.connect_blocking(sys.argv[1], agent="ada") as memory:
    memory.remember("Ada plays the cello")
    print(memory.recall("music")[0].content)
"""


async def test_the_client_is_small_and_works_alone(url, memory, tmp_path):
    uv, python = needs("uv"), "env/bin/python"
    run_cleanly(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run_cleanly(uv, "pip", "install", "--python", python, ROOT / "shared", cwd=tmp_path)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    names = {path.name.partition("-")[0] for path in packages.glob("*.dist-info")}
    assert names == {"reverie_client", "nats_py", "msgspec"}
    assert (packages / "reverie/py.typed").exists()
    printed = await asyncio.to_thread(run_cleanly, python, "-c", PROGRAM, url, cwd=tmp_path)
    assert printed == "Ada plays the cello\n"
    assert sum(path.stat().st_size for path in packages.rglob("*")) < 15_000_000


def test_the_client_uses_nothing_private_of_nats_py():
    private = {name for name in dir(NatsClient()) if name.startswith("_") and "__" not in name}
    assert "_process_err" in private
    for path in (ROOT / "shared/reverie").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr in private:
                assert ast.unparse(node.value) in ("self", "sender"), (path.name, node.attr)
            if isinstance(node, ast.ClassDef):
                assert "NatsClient" not in map(ast.unparse, node.bases), path.name
