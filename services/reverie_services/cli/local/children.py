"""Child processes that are restarted when they die, and that never outlive this one."""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO, Self

from reverie_services.cli.local.logs import report

_GRACE_SECONDS = 10


class Children:
    def __init__(self, lock: IO[bytes]) -> None:
        self._lock = lock
        self._launches: dict[str, Callable[[], subprocess.Popen[bytes]]] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._restarting = asyncio.Lock()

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

    def start(
        self,
        name: str,
        command: Sequence[str],
        environment: dict[str, str],
        output: int | None = None,
    ) -> None:
        """`output` is a file descriptor. The default is our standard error."""

        def launch() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output or sys.stderr,
                stderr=output,
                process_group=self._leader.pid,
                pass_fds=[self._lock.fileno()],  # the folder stays claimed until the last has gone
            )

        self._launches[name] = launch
        self._processes[name] = launch()

    def stopped(self) -> list[str]:
        if self._restarting.locked():
            return []
        return [name for name, process in self._processes.items() if process.poll() is not None]

    @asynccontextmanager
    async def replacing(self, name: str) -> AsyncIterator[None]:
        """Kills the child. The caller starts another within the context."""
        async with self._restarting:
            process = self._processes[name]
            process.kill()
            await asyncio.to_thread(process.wait)
            yield

    async def keep_alive(self) -> None:
        await asyncio.gather(*map(self._keep_alive, self._processes))

    async def _keep_alive(self, name: str) -> None:
        delay = 0.5
        while True:
            started = time.monotonic()
            process = self._processes[name]
            while process.poll() is None or self._restarting.locked():
                await asyncio.sleep(0.25)
            if self._processes[name] is not process:  # it was replaced
                continue
            delay = 0.5 if time.monotonic() - started > 60 else min(2 * delay, 30)
            status = process.returncode
            report(f"{name} stopped with status {status}; starting it again in {delay:g} s")
            await asyncio.sleep(delay)
            async with self._restarting:
                if self._processes[name] is process:
                    self._processes[name] = self._launches[name]()
