"""Giving freed memory back to the system."""

import ctypes
import sys

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed() -> None:
    """glibc keeps the holes that growing columns leave behind: a tenth of a large HRM's size."""
    if _trim:
        _trim(0)
