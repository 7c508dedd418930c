"""`reverie eval novelty`: does imagination grow less novel as an agent learns?"""

import argparse
import uuid
from statistics import mean

import msgspec

from reverie import Client, connect
from reverie_engine.files import whole_file
from reverie_services.cli.output import print_result

_NAMES = "Rex Fido Bolt Luna Milo Nala Otis Pip Suki Taro Uma Vic".split()  # noqa: SIM905
_FLAT = 0.02


def verdict(novelties: list[float]) -> str:
    change = novelties[-1] - novelties[0]
    return "flat" if abs(change) <= _FLAT else "decline" if change < 0 else "rise"


async def _admit(memory: Client, names: list[str]) -> None:
    for name in names:
        await memory.remember(f"{name} is a dog", source="teacher")


async def _fixed_pair(memory: Client) -> list[float]:
    """Three rounds that each admit two entities, and then take the earliest pair."""
    novelties = []
    for start in (0, 2, 4):
        await _admit(memory, _NAMES[start : start + 2])
        novelties.append((await memory.imagine()).novelty or 0)
    return novelties


async def _growing_pool(memory: Client, draws: int) -> list[float]:
    """Rounds that each admit three entities, and then draw pairs from all that are known."""
    novelties = []
    for start in range(0, len(_NAMES), 3):
        await _admit(memory, _NAMES[start : start + 3])
        drawn = [await memory.imagine("sampled", 64, start * draws + n) for n in range(draws)]
        novelties.append(mean(one.novelty or 0 for one in drawn))
    return novelties


async def novelty(arguments: argparse.Namespace) -> None:
    async with connect(arguments.nats_url) as client:
        scratch = [client.agent(f"eval-{uuid.uuid4().hex[:12]}") for _ in range(2)]
        try:
            rounds, sampled = await _fixed_pair(scratch[0]), await _growing_pool(scratch[1], 20)
        finally:
            for memory in scratch:
                await memory.erase(all=True)
    results = {
        "novelty": rounds,
        "verdict": verdict(rounds),
        "sampled": {"novelty": sampled, "verdict": verdict(sampled)},
    }
    if arguments.out:
        with whole_file(arguments.out) as file:
            file.write(msgspec.json.encode(results))
    rows = [
        (name, verdict(own), "  ".join(f"{value:.2f}" for value in own))
        for name, own in (("the earliest", rounds), ("sampled from a growing pool", sampled))
    ]
    print_result(arguments, results, ("pairs", "verdict", "novelty by round"), rows)
