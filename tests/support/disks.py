"""A small disk that can be filled, and a server that gets over that as the one of `up` does."""

import asyncio
import errno
import os
import subprocess
from contextlib import ExitStack, asynccontextmanager, contextmanager

import pytest

from reverie.client.tasks import stop
from reverie_services.cli.local import logs
from reverie_services.cli.local.nats_server import NO_LIMIT, READ_ONLY
from reverie_services.cli.local.watchdog import Watchdog
from servers import LocalNats


class Disk:
    def __init__(self, path):
        self.path = path
        self._filler = path / "filler"

    def fill(self, leaving=0):
        """Takes all of the free space but `leaving` bytes."""
        with self._filler.open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(max(0, filler.tell() - leaving))

    def free(self):
        self._filler.unlink(missing_ok=True)


@contextmanager
def small_disk(path, megabytes=32):
    """A `Disk` that is mounted at the path. Where none can be, the test is skipped."""
    path.mkdir(parents=True, exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", path]
    done = subprocess.run(mount, capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"a small disk (tmpfs) cannot be mounted: {done.stderr.strip()}")
    try:
        yield Disk(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


class WatchedNats(LocalNats):
    """A `LocalNats` whose output goes to a watchdog. That acts only inside `watching`.

    Code that kills and starts the server meanwhile must hold `restarting`.
    """

    def __init__(self, folder, **timing):
        super().__init__(folder, jetstream="sync_interval: always\nmax_file_store: $LIMIT")
        self.environment = os.environ | {"LIMIT": str(NO_LIMIT)}
        self.watchdog = Watchdog(self.url, self.store, self._restart, **timing)
        self.restarting = asyncio.Lock()
        self.restarts = 0
        self._pipe = ExitStack()

    def __enter__(self):
        self.output = self._pipe.enter_context(logs.piped(self.watchdog.read))
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._pipe.close()

    @asynccontextmanager
    async def watching(self):
        task = asyncio.create_task(self.watchdog.run())
        try:
            yield self
            if task.done():
                task.result()
        finally:
            async with self.restarting:  # so that no server is started after the last is killed
                await stop(task)

    async def _restart(self, read_only):
        async with self.restarting:
            self.environment["LIMIT"] = str(READ_ONLY if read_only else NO_LIMIT)
            self.kill()
            await asyncio.to_thread(self.start)
            self.restarts += 1
