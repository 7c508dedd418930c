"""The faults, and the run that injects them."""

import asyncio
import random
import signal
from collections import Counter
from contextlib import AsyncExitStack, suppress

import reverie
from chaos.system import Proxy, Service
from chaos.workload import Worker
from disks import WatchedNats
from reverie_engine.log import lease, streams
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_engine.storage import snapshots
from reverie_services import SERVICES
from servers import eventually, everything_stored, wait_until_ready


class Faults:
    def __init__(self, rng, disk, nats, proxy, services, bus):
        self.disk = disk
        self.rng, self.nats, self.proxy, self.services, self.bus = rng, nats, proxy, services, bus
        self.counts = Counter()
        self._deck = []

    async def next(self):
        if not self._deck:  # shuffled, so that even a short run meets each kind
            self._deck = [self.kill_service, self.pause_service] * 2 + [self.kill_recall]
            self._deck += [self.kill_server, self.pause_server, self.cut, self.delay]
            self._deck += [self.fill_quota, self.damage_snapshot, self.refuse_leases]
            self._deck += [self.fill_disk] if self.disk else []
            self.rng.shuffle(self._deck)
        fault = self._deck.pop()
        await fault()
        self.counts[fault.__name__] += 1

    async def a_while(self):
        await asyncio.sleep(self.rng.uniform(0.1, 0.7))

    async def kill_service(self, service=None):
        service = service or self.rng.choice(self.services)
        service.kill()
        service.start()

    async def kill_recall(self):
        await self.kill_service(self.services[0])

    async def kill_server(self):
        async with self.nats.restarting:
            self.nats.kill()
            await self.a_while()
            await asyncio.to_thread(self.nats.start)

    async def pause_service(self, process=None):
        process = process or self.rng.choice(self.services).process
        process.send_signal(signal.SIGSTOP)
        await self.a_while()
        process.send_signal(signal.SIGCONT)

    async def pause_server(self):
        async with self.nats.restarting:
            await self.pause_service(self.nats.process)

    async def cut(self):
        self.proxy.cut()

    async def delay(self):
        self.proxy.delay = 0.2
        await self.a_while()
        self.proxy.delay = 0

    async def fill_quota(self):
        info = await self.surely(f"STREAM.INFO.{streams.MEMORY}")
        update = f"STREAM.UPDATE.{streams.MEMORY}"
        # With some room, since a limit below a stream's size deletes messages.
        await self.surely(update, info["config"] | {"max_bytes": info["state"]["bytes"] + 16_000})
        with suppress(reverie.Unavailable):
            await self.bus.store([("KANNAKA.events.filler.memory.recall", b" " * 200)] * 80)
        await self.a_while()
        await self.surely(update, info["config"])

    async def fill_disk(self):
        """Until a write has failed. The server's watchdog, as under `up`, must then recover."""
        restarts = self.nats.restarts

        async def noticed():
            return self.nats.restarts > restarts

        await asyncio.to_thread(self.disk.fill)
        with suppress(TimeoutError):  # it was read-only already
            await eventually(noticed, timeout=3)
        await self.a_while()
        self.disk.free()

    async def refuse_leases(self):
        """Another stream takes the bucket's subjects, until some service has reported that."""
        squatter = {"name": "SQUATTER", "subjects": [f"$KV.{lease.BUCKET}.>"]}

        async def squatting():
            with suppress(reverie.Unavailable):
                await self.bus.jetstream(f"STREAM.DELETE.KV_{lease.BUCKET}")
            with suppress(reverie.Unavailable):
                return await self.bus.jetstream("STREAM.CREATE.SQUATTER", squatter)

        async def reported():
            statuses = await asyncio.gather(*(service_status(self.bus, name) for name in SERVICES))
            return any("overlap" in (status.problem or "") for status in statuses)

        async def gone():
            with suppress(reverie.Unavailable):
                await self.bus.jetstream("STREAM.DELETE.SQUATTER")
            return "SQUATTER" not in (await self.surely("STREAM.NAMES"))["streams"]

        for step in (squatting, reported, gone):
            await eventually(step)

    async def damage_snapshot(self):
        with suppress(reverie.Unavailable):
            stored = [one for own in (await snapshots.listed(self.bus)).values() for one in own]
            if stored:
                chunks = self.rng.choice(stored).manifest.chunks
                await streams.delete_messages(self.bus, streams.SNAPSHOTS, chunks[:1])

    async def surely(self, api, body=None):
        while True:
            with suppress(reverie.Unavailable):
                return await self.bus.jetstream(api, body)
            await asyncio.sleep(0.1)


async def chaos(folder, seed, count, drop_a_write=False, disk=None):
    """What went wrong, and what was done. The data is kept on the `disk`, which is also filled."""
    home = disk.path if disk else folder
    settings = {
        "SNAPSHOT_INTERVAL": 2,
        "DATA_DIR": home / "data",
        "REM_IDLE": 1,
        "IMAGINE_IDLE": 1,
    }
    async with AsyncExitStack() as stack:
        nats = stack.enter_context(WatchedNats(home / "nats"))
        await stack.enter_async_context(nats.watching())
        proxy = await stack.enter_async_context(Proxy(nats.port))
        services = [
            stack.enter_context(Service(name, proxy.url, folder / "services.log", **settings))
            for name in SERVICES
        ]
        await wait_until_ready(nats.url, *SERVICES)
        bus = await stack.enter_async_context(open_bus(nats.url))
        workers = []
        for number in range(4):
            connection = reverie.connect(proxy.url, agent=f"a{number}", timeout=10)
            memory = await stack.enter_async_context(connection)
            workers.append(Worker(memory, seed * 10 + number, drop_a_write and not number))
        work = [asyncio.create_task(worker.run()) for worker in workers]
        stack.callback(lambda: [task.cancel() for task in work])
        faults = Faults(random.Random(seed), disk, nats, proxy, services, bus)
        for _ in range(count):
            await faults.a_while()
            await faults.next()
            await _some_progress(workers, work)
        for worker in workers:
            worker.stopping = True
        await asyncio.wait_for(asyncio.gather(*work), 90)
        violations = await _verdict(folder, nats, bus, services, workers)
    return violations, faults.counts | {"writes": sum(worker.writes for worker in workers)}


async def _some_progress(workers, work):
    """So that faults land on work under way, and not only on processes that are starting."""
    target = sum(worker.writes for worker in workers) + 6

    async def reached():
        for task in work:
            if task.done():
                task.result()
        return sum(worker.writes for worker in workers) >= target

    await eventually(reached, timeout=90)


async def _verdict(folder, nats, bus, services, workers):
    stopped = [service.name for service in services if service.process.poll() is not None]
    if stopped:
        return [f"stopped by itself: {stopped}"]
    await wait_until_ready(nats.url, *SERVICES)
    for worker in workers:

        async def calm(worker=worker):
            stats = await worker.settled("stats")
            return not stats.erasing and not stats.pending

        await eventually(calm, timeout=90)
        await worker.audit()

    async def sound():
        return not any([(await service_status(bus, name)).problem for name in SERVICES])

    await eventually(sound, timeout=90)
    for service in services:
        service.kill()
    stored = await everything_stored(bus, folder)
    marks = [mark for worker in workers for mark in worker.erased_marks if mark.encode() in stored]
    logged = (folder / "services.log").read_text()
    return [
        *(violation for worker in workers for violation in worker.violations),
        *(f"erased text is still stored: {mark}, in {_files_with(mark, folder)}" for mark in marks),
        *(["a log line holds a memory's text"] if "zq" in logged else []),
        *(
            ["a service met an unexpected error"]
            if "Traceback" in logged or any(sign in logged for sign in ("where=", "internal error"))
            else []
        ),
    ]


def _files_with(text, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    found = [str(path.relative_to(folder)) for path in files if text.encode() in path.read_bytes()]
    return ", ".join(found) or "a snapshot"
