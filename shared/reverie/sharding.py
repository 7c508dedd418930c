"""Which agents one recall process holds."""

import os
import re
import zlib

from msgspec import Struct

from reverie.errors import InvalidInput


class Shard(Struct, frozen=True):
    number: int = 1
    count: int = 1

    @classmethod
    def from_environment(cls) -> "Shard":
        text = os.environ.get("REVERIE_SHARD", "").strip() or "1/1"
        found = re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InvalidInput(f"REVERIE_SHARD: {text[:40]!r} is not like 1/4, 2/4, 3/4 or 4/4")
        return cls(int(found[1]), int(found[2]))

    def holds(self, agent: str) -> bool:
        return self.count == 1 or zlib.crc32(agent.encode()) % self.count == self.number - 1

    @property
    def name(self) -> str:
        return f"{self.number}-of-{self.count}"


WHOLE = Shard()
