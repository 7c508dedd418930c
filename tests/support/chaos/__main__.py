import argparse
import asyncio
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from chaos.run import chaos
from disks import small_disk
from servers import free_port

parser = argparse.ArgumentParser(prog="make chaos ARGS=")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=1000)
parser.add_argument("--drop-a-write", action="store_true", help="show that the checker can fail")
arguments = parser.parse_args()
os.environ["REVERIE_HTTP_PORT"] = str(free_port())
folder = Path(tempfile.mkdtemp(prefix="reverie-chaos-"))
print(f"Running in {folder}, which is kept if anything goes wrong", flush=True)
with ExitStack() as stack:
    disk = stack.enter_context(small_disk(folder / "disk", 512)) if os.geteuid() == 0 else None
    if disk is None:
        print("No disk will be filled, since only root can mount one", flush=True)
    run = chaos(folder, arguments.seed, arguments.faults, arguments.drop_a_write, disk)
    violations, done = asyncio.run(run)
    if violations and disk:
        shutil.copytree(disk.path, folder / "copy-of-disk")
print(dict(done), *(violations or ["No violations."]), sep="\n")
if not violations:
    shutil.rmtree(folder)
sys.exit(bool(violations))
