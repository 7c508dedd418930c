"""What is going wrong in a process's background work, where no caller is there to be told.

Work that is tried again for ever runs each try in `attempt`. A failure is then logged once, and
stays in the service's status until a try succeeds.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from reverie.protocol.errors import described

log = logging.getLogger("reverie")
log.addHandler(logging.NullHandler())  # a service shows these lines; a client's program chooses


class Problems:
    def __init__(self) -> None:
        self._reasons: dict[str, str] = {}

    def current(self) -> list[str]:
        return [f"{work}: {reason}" for work, reason in self._reasons.items()]

    def of(self, work: str) -> str | None:
        return self._reasons.get(work)

    def report(self, work: str, reason: str) -> None:
        if self._reasons.get(work) != reason:
            log.warning("%s: %s", work, reason)
        self._reasons[work] = reason

    def clear(self, work: str) -> None:
        if self._reasons.pop(work, None) is not None:
            log.info("%s: recovered", work)

    @contextmanager
    def attempt(self, work: str, caught: type[Exception] = Exception) -> Iterator[None]:
        """Goes on after the block, even if it raised `caught`."""
        try:
            yield
        except caught as error:
            self.report(work, described(error))
        else:
            self.clear(work)
