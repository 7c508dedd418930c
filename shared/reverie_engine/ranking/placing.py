"""Putting each successor directly above the row that it replaces."""

from collections.abc import Iterable


def placed(
    order: Iterable[int], above: dict[int, int], below: dict[int, list[int]], enough: int = 2**31
) -> dict[int, int]:
    """Rows in their final order, each with the row whose turn it was when it came.

    A row brings in those `above` it first, and each is followed by those `below` it.
    """
    found: dict[int, int] = {}
    for index in order:
        if len(found) >= enough:
            break
        chain, top = {index: None}, index
        while (top := above.get(top, index)) not in chain:
            chain[top] = None
        waiting = list(chain)
        while waiting:
            if (own := waiting.pop()) not in found:
                found[own] = index
                waiting += reversed(below.get(own, ()))
    return found
