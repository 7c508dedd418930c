"""The handler of every read verb, for the live store and for a file alike."""

import importlib
import pkgutil

from reverie_engine import reading
from reverie_engine.reading.views import READS

for _module in pkgutil.iter_modules(reading.__path__):  # each registers its own handlers
    importlib.import_module(f"{reading.__name__}.{_module.name}")


__all__ = ["READS"]
