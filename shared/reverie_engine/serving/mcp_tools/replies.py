"""Replies as a model is given them: short, and within a budget."""

from typing import Any

from reverie_engine.text.quoting import json_text
from reverie_engine.text.tokens import tokens

DEFAULT_TOKENS = 4000
_LISTS = ("results", "memories", "versions", "scenes", "suggestions")
_FOR_PROGRAMS = ("view", "trace", "seeds", "fragments")
_LEAST_CHARACTERS = 200  # of a text: below this, fewer rows are better than shorter ones
_SIMILAR, _SIMILAR_CHARACTERS = 0.35, 300


def of_pack(pack: dict[str, Any]) -> str:
    warning = f"\nThis may be incomplete: {json_text(pack['degraded'])}" if pack["degraded"] else ""
    return f"{pack['text'] or 'No memories.'}{warning}"


def of_write(written: dict[str, Any]) -> dict[str, Any]:
    """With the similar memories that are close, and are not superseded already."""
    similar = [
        {"memory_id": hit["memory_id"], "date": hit["occurred_at"][:10]}
        | {"content": _clipped(hit["content"], _SIMILAR_CHARACTERS)}
        for hit in written.get("similar", ())
        if (hit.get("similarity") or 0) >= _SIMILAR and not hit.get("superseded_by")
    ]
    brief: dict[str, Any] = _brief(written | {"similar": similar})
    return brief


def within(reply: dict[str, Any], budget: int) -> dict[str, Any]:
    """Long texts are cut first, and then rows. `truncated` tells of either."""
    brief: dict[str, Any] = _brief(reply)
    name = next((name for name in _LISTS if brief.get(name)), None)
    if name is None or _fits(brief, budget):
        return brief
    rows, size = brief[name], 3 * budget
    while size > _LEAST_CHARACTERS and not _fits(brief, budget):
        size = max(size * 2 // 3, _LEAST_CHARACTERS)
        brief |= {name: [_shortened(row, size) for row in rows], "truncated": True}
    shortened = brief[name]
    if name == "versions":  # the latest matter most
        shortened = shortened[::-1]
    room, kept = budget - tokens(json_text(brief | {name: []})), list[Any]()
    for row in shortened:
        room -= tokens(json_text(row)) + 1
        if room < 0 and kept:
            break
        kept.append(row)
    return brief | {name: kept[::-1] if name == "versions" else kept, "truncated": True}


def _fits(reply: dict[str, Any], budget: int) -> bool:
    text = json_text(reply)
    return len(text) < 4 * budget and tokens(text) <= budget


def _shortened(row: dict[str, Any], size: int) -> dict[str, Any]:
    short = {
        name: value
        for name, value in row.items()
        if isinstance(value, str) or len(json_text(value)) <= size
    }
    return short | {"content": _clipped(row["content"], size)}


def _clipped(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[:size]}…"


def _brief(value: Any) -> Any:
    """Without what is empty, a default, or of use only to programs."""
    if isinstance(value, list):
        return [_brief(item) for item in value]
    if not isinstance(value, dict):
        return round(value, 3) if isinstance(value, float) else value
    implied = {"importance": 0.5, "repeats": 1, "ts": value.get("occurred_at")}
    return {
        name: item if name == "metadata" else _brief(item)
        for name, item in value.items()
        if name not in _FOR_PROGRAMS
        and item != implied.get(name, ())
        and (item or name in (*_LISTS[:4], "count"))
    }
