"""Answering any read verb from an HRM."""

import importlib
import pkgutil
from typing import Any

from reverie.protocol.views import ReadRequest
from reverie_engine import reading
from reverie_engine.hrm.tables import Hrm
from reverie_engine.reading.views import READS, view_of

for _module in pkgutil.iter_modules(reading.__path__):  # each registers its own handlers
    importlib.import_module(f"{reading.__name__}.{_module.name}")


def answer(verb: str, hrm: Hrm, request: ReadRequest, now: int, max_bytes: int) -> Any:
    return READS[verb](view_of(hrm, request, now), request, max_bytes)
