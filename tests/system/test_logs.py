"""The logs of `reverie up`."""

import os
from pathlib import Path

import pytest

from disks import small_disk
from reverie_services.cli.local import instance, logs
from servers import children_of, eventually, up


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux's /proc")
async def test_both_logs_stay_bounded_while_it_runs(tmp_path):
    folder = tmp_path / "data"
    flood = (b"x" * 9999 + b"\n") * 1600 + b"not \xff UTF-8\nthe end\n"
    async with up(folder):
        children = children_of(instance.running(folder).pid)
        for name, word in (("nats.log", "--store_dir"), ("reverie.log", "serve recall")):
            (pid,) = [pid for pid, command in children.items() if word in command]
            Path(f"/proc/{pid}/fd/2").write_bytes(flood)

            async def arrived(log=folder / name):
                return log.exists() and b"the end" in log.read_bytes()

            await eventually(arrived)
            sizes = [path.stat().st_size for path in folder.glob(f"{name}*")]
            assert len(sizes) == 2 and max(sizes) <= logs.MAX_BYTES


def test_a_log_says_how_many_lines_a_full_disk_cost(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        log = logs.LogFile(disk.path / "log")
        disk.fill()
        for _ in range(3):
            log.write("lost")
        disk.free()
        log.write("100% kept")
        log.write("and this")
        log.close()
        assert (disk.path / "log").read_text().strip().splitlines() == [
            "3 lines could not be written here: [Errno 28] No space left on device",
            "100% kept",
            "and this",
        ]


def test_output_with_no_line_ends_is_cut_into_lines():
    lines = []
    with logs.piped(lines.append) as pipe:
        os.write(pipe, b"x" * 200_000)
    assert len(lines) > 1 and "".join(lines) == "x" * 200_000
