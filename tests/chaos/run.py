"""The faults, and the run that injects them."""

import asyncio
import random
import signal
from collections import Counter
from contextlib import AsyncExitStack, suppress

import reverie
from chaos.system import Proxy, Service
from chaos.workload import Worker
from reverie.log import streams
from reverie.log.bus import open_bus
from reverie.replay import snapshots
from reverie_services import SERVICES
from servers import LocalNats, eventually, everything_stored, wait_until_ready


class Faults:
    def __init__(self, rng, nats, proxy, services, bus):
        self.rng, self.nats, self.proxy, self.services, self.bus = rng, nats, proxy, services, bus
        self.counts = Counter()
        self._deck = []

    async def next(self):
        if not self._deck:  # shuffled, so that even a short run meets each kind
            self._deck = [self.kill_service, self.pause_service] * 2 + [self.kill_recall]
            self._deck += [self.kill_server, self.pause_server, self.cut, self.delay]
            self._deck += [self.fill_quota, self.damage_snapshot]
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
        self.nats.kill()
        await self.a_while()
        await asyncio.to_thread(self.nats.start)

    async def pause_service(self, process=None):
        process = process or self.rng.choice(self.services).process
        process.send_signal(signal.SIGSTOP)
        await self.a_while()
        process.send_signal(signal.SIGCONT)

    async def pause_server(self):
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
        # Too little room for recall, but some: a limit below a stream's size deletes messages.
        await self.surely(update, info["config"] | {"max_bytes": info["state"]["bytes"] + 16_000})
        await self.a_while()
        await self.surely(update, info["config"])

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


async def chaos(folder, seed, count, drop_a_write=False):
    """What went wrong, and what was done."""
    settings = {
        "SNAPSHOT_INTERVAL": 2,
        "DATA_DIR": folder / "data",
        "REM_IDLE": 1,
        "IMAGINE_IDLE": 1,
    }
    async with AsyncExitStack() as stack:
        nats = stack.enter_context(LocalNats(folder / "nats"))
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
        faults = Faults(random.Random(seed), nats, proxy, services, bus)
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
    for service in services:
        service.kill()
    stored = await everything_stored(bus, folder)
    marks = [mark for worker in workers for mark in worker.erased_marks if mark.encode() in stored]
    logged = (folder / "services.log").read_text()
    return [
        *(violation for worker in workers for violation in worker.violations),
        *(f"erased text is still stored: {mark}" for mark in marks),
        *(["a log line holds a memory's text"] if "zq" in logged else []),
        *(
            ["a service met an unexpected error"]
            if "Traceback" in logged or "where=" in logged
            else []
        ),
    ]
