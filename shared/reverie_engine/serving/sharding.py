"""Which agents one recall process holds."""

import zlib

from msgspec import Struct


class Shard(Struct, frozen=True):
    number: int = 1
    count: int = 1

    def holds(self, agent: str) -> bool:
        return self.count == 1 or zlib.crc32(agent.encode()) % self.count == self.number - 1

    @property
    def name(self) -> str:
        return f"{self.number}-of-{self.count}"


WHOLE = Shard()
