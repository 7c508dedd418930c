"""The HRMs that the log and T3_MEMORY fold into."""

from collections.abc import Callable

from reverie import t3
from reverie.embedding.vectors import Space
from reverie.hrm.fold import fold
from reverie.hrm.medium import Hrm
from reverie.log import streams, subjects, tail
from reverie.log.bus import Bus
from reverie.log.message import START, Message


class Projection:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.hrms: dict[str, Hrm] = {}
        self.log = START
        self.on_change: Callable[[Hrm], None] = lambda hrm: None

    def hrm(self, agent: str) -> Hrm:
        return self.hrms.get(agent) or Hrm(agent, self.space)

    def apply_log(self, messages: list[Message]) -> None:
        changed = {}
        for message in messages:
            agent, kind = subjects.agent_and_kind(message.subject)
            hrm = changed[agent] = self.hrms[agent] = self.hrm(agent)
            fold(hrm, kind, message)
        for hrm in changed.values():
            self.on_change(hrm)

    def apply_t3(self, messages: list[Message]) -> None:
        for message in messages:
            if hrm := self.hrms.get(message.subject.rpartition(".")[2]):
                t3.join(hrm, message.data)

    async def load(self, bus: Bus) -> None:
        self.log = await tail.read(bus, streams.MEMORY, self.apply_log)
        await tail.read(bus, streams.T3, self.apply_t3)
