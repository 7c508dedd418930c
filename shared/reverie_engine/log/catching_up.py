"""Reading many agents' messages, each from its own position, by the cheapest mix of passes."""

from collections.abc import Callable

from reverie.protocol import subjects
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.messages import Checkpoint, Message

# With 10,000 agents, making one filtered consumer takes as long as reading this many messages.
_CONSUMER_COST = 5000
_ALWAYS_FILTERED = 4

_AGENT_OF: dict[str, Callable[[str], str]] = {
    streams.MEMORY: lambda subject: subjects.agent_and_kind(subject)[0],
    streams.T3: subjects.workspace_of,
}
_FILTER_OF: dict[str, Callable[[str], str]] = {
    streams.MEMORY: lambda agent: subjects.memory_event(agent, ">"),
    streams.T3: lambda agent: subjects.t3("*", agent),
}


async def catch_up(
    bus: Bus,
    stream: str,
    positions: dict[str, int],
    head: int,
    apply: tail.Apply,
    progress: Callable[[int], object] = int,
    *,
    bodies: bool = True,
) -> None:
    """Applies each named agent's messages after its position and up to the head, in its order.

    The few that are furthest behind get a filtered pass each, and the rest share one.
    """
    behind = sorted(
        (name for name in positions if positions[name] < head), key=positions.__getitem__
    )
    spans = [*(head - positions[name] for name in behind), 0]
    alone = len(behind)
    if alone > _ALWAYS_FILTERED:
        alone = min(range(len(spans)), key=lambda count: count * _CONSUMER_COST + spans[count])

    async def one_pass(names: list[str], subject: str | None) -> None:
        wanted, agent_of = {name: positions[name] for name in names}, _AGENT_OF[stream]
        reached = positions[names[0]]

        def select(messages: list[Message]) -> None:
            nonlocal reached
            if subject:
                apply(messages)
            else:
                starts = {s: wanted.get(agent_of(s), head) for s in {m.subject for m in messages}}
                apply([message for message in messages if message.seq > starts[message.subject]])
            progress(messages[-1].seq - reached)
            reached = messages[-1].seq

        after = Checkpoint(reached)
        await tail.read(
            bus, stream, select, subject=subject, after=after, until=head, bodies=bodies
        )

    for name in behind[:alone]:
        # Any client can publish under a name that would be a wildcard or no subject in a filter.
        literal = name.isascii() and name.isprintable() and not set(name) & set("*> ")
        await one_pass([name], _FILTER_OF[stream](name) if literal else None)
    if behind[alone:]:
        await one_pass(behind[alone:], None)
