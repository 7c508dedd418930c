"""Progress bars on standard error, shown only on a terminal."""

from typing import Any

from tqdm import tqdm

from reverie_engine.storage.snapshots import Observer, Stored
from reverie_services.cli.output import note


def bar(name: str, total: int | None, unit: str) -> "tqdm[Any]":
    return tqdm(desc=name, total=total, unit=unit, unit_scale=True, disable=None, leave=False)


class Bars(Observer):
    """A bar for each stage of a load."""

    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def stage(self, name: str, total: int, unit: str) -> None:
        self.close()
        self._bar = bar(name, total, unit) if total > 0 else None

    def advance(self, amount: int) -> None:
        if self._bar is not None:
            self._bar.update(amount)

    def skipped(self, stored: Stored, reason: str) -> None:
        manifest = stored.manifest
        note(
            f"Skipping the snapshot of {manifest.agent_id} at sequence {manifest.log_seq}: "
            f"{reason}. Falling back to an older one, or to the log."
        )
