"""Child processes that are restarted when they die, and that never outlive this one."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Self

from reverie.errors import Unavailable
from reverie_services.cli.output import note

_GRACE_SECONDS = 10


class Children:
    def __init__(self, lock: IO[bytes]) -> None:
        self._lock = lock
        self._launches: dict[str, tuple[Sequence[str], dict[str, str]]] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        # This shell leads the children's process group. However we end, its input closes.
        self._leader = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0
        )
        return self

    def __exit__(self, *_: object) -> None:
        processes = dict(self._processes)
        server = [processes.pop("nats")] if "nats" in processes else []
        for group in (list(processes.values()), server):
            deadline = time.monotonic() + _GRACE_SECONDS
            for process in group:
                process.terminate()
            for process in group:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(max(0, deadline - time.monotonic()))
        self._leader.communicate()

    def start(self, name: str, command: Sequence[str], environment: dict[str, str]) -> None:
        self._launches[name] = command, environment
        self._processes[name] = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            process_group=self._leader.pid,
            pass_fds=[self._lock.fileno()],  # the folder stays claimed until the last has gone
        )

    def check_alive(self, advice: str = "") -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise Unavailable(f"{name} stopped as it started{advice}")

    async def keep_alive(self) -> None:
        await asyncio.gather(*map(self._keep_alive, self._processes))

    async def _keep_alive(self, name: str) -> None:
        delay = 0.5
        while True:
            started = time.monotonic()
            while (status := self._processes[name].poll()) is None:
                await asyncio.sleep(0.25)
            delay = 0.5 if time.monotonic() - started > 60 else min(2 * delay, 30)
            note(f"{name} stopped with status {status}; starting it again in {delay:g} s")
            await asyncio.sleep(delay)
            self.start(name, *self._launches[name])
