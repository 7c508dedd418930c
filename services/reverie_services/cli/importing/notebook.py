"""Keeping an agent's memories in step with the notes that they were imported from.

Each such memory has in its metadata the file that it is from, and a hash of the item as it stood
there. An item's n-th entry and n-th removal have event ids that follow from that hash. So an item
that comes back to its file comes back here, and one that a person forgot or erased stays away.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct

from reverie import Client, Memory
from reverie.protocol.ids import derived_id
from reverie.protocol.row_ids import Fields, fingerprint
from reverie_engine.importing.reader import ReadyEvent
from reverie_services.cli.event_ids import applied_among

_MARK = "note"
_LEAST_ALIKE = 0.4  # the share of their words, at which an item is an edit of one that has gone
_MOST_PAIRS = 1_000_000  # compared in one file; past it, items are replaced and not revised


class _Item(Struct):
    file: str
    line: int
    fields: Fields


class Changes(Struct):
    events: dict[str, list[ReadyEvent]]  # by the file that causes them
    unchanged: int = 0
    revised: int = 0
    forgotten: int = 0


class Notebook:
    def __init__(self, roots: list[Path]) -> None:
        """`roots` are the files and folders that were named. What has gone from them is ended."""
        self._roots = roots
        self._items: dict[str, _Item] = {}  # by hash
        self._read_whole: set[str] = set()
        self._repeats = 0
        self.is_empty = True

    def add(self, place: Path, events: list[ReadyEvent], *, whole: bool) -> None:
        """Of a file that was not read `whole`, nothing counts as gone."""
        self.is_empty, file = False, str(place).encode(errors="replace").decode()
        if whole:
            self._read_whole.add(file)
        for event in events:
            fields = msgspec.json.decode(event.data)
            del fields["event_id"]
            unplaced = fields | {"metadata": fields.get("metadata", {}) | {"path": None}}
            key = fingerprint(unplaced).hex()[:20]
            fields["metadata"] = fields.get("metadata", {}) | {_MARK: {"file": file, "hash": key}}
            self._repeats += key in self._items
            self._items.setdefault(key, _Item(file, event.line, fields))

    async def changes(self, client: Client) -> Changes:
        stored = await _stored(client)
        changes = Changes(defaultdict(list), self._repeats)
        moved = self._follow_moves(stored, changes)
        gone: dict[str, list[Memory]] = defaultdict(list)
        for key, memory in stored.items():
            file = moved.get(_file_of(memory), _file_of(memory))
            if key not in self._items and self._covers(file):
                gone[file].append(memory)
        new = [key for key in self._items if key not in stored]
        ended = [_hash_of(memory) for some in gone.values() for memory in some]
        entries, erased = await _counts(client, "entered", new)
        removals, _ = await _counts(client, "removed", new + ended)
        edits = self._edits([key for key in new if key not in erased], gone)
        for key in new:
            item, before = self._items[key], edits.get(key)
            if key in erased or (before is None and entries[key] > removals[key]):
                changes.unchanged += 1
                continue
            fields = item.fields | {"event_id": _event_id("entered", key, entries[key])}
            if before:
                fields["memory_id"] = before.memory_id
                changes.revised += 1
            _add(changes, item.file, item.line, fields)
        revised = {memory.memory_id for memory in edits.values()}
        for file, memories in gone.items():
            for memory in (own for own in memories if own.memory_id not in revised):
                name = _event_id("removed", _hash_of(memory), removals[_hash_of(memory)])
                _add(
                    changes,
                    file,
                    1,
                    {"kind": "forget", "memory_id": memory.memory_id, "event_id": name},
                )
                changes.forgotten += 1
        return changes

    def _covers(self, file: str) -> bool:
        """Whether this import knows all that the file has."""
        if file in self._read_whole:
            return True
        return any(map(Path(file).is_relative_to, self._roots)) and not Path(file).exists()

    def _follow_moves(self, stored: dict[str, Memory], changes: Changes) -> dict[str, str]:
        """Notes each item's new file. Returns where the files that no longer exist have gone."""
        moved = {}
        for key in (key for key in self._items if key in stored):
            item, memory = self._items[key], stored[key]
            before = _file_of(memory)
            vanished = before != item.file and not Path(before).exists()
            if before == item.file or not (vanished or self._covers(before)):
                changes.unchanged += 1
                continue
            if vanished and Path(before).name == Path(item.file).name:
                moved[before] = item.file
            revise = {"kind": "revise", "memory_id": memory.memory_id}
            revise |= {"event_id": _event_id("moved", memory.memory_id, memory.seq)}
            _add(changes, item.file, item.line, revise | {"metadata": item.fields["metadata"]})
            changes.revised += 1
        return moved

    def _edits(self, new: list[str], gone: dict[str, list[Memory]]) -> dict[str, Memory]:
        """For new items, the memories of the same file that they are most like."""
        by_file: dict[str, list[str]] = defaultdict(list)
        for key in new:
            by_file[self._items[key].file].append(key)
        edits: dict[str, Memory] = {}
        for file, keys in by_file.items():
            before = gone.get(file, [])
            if len(keys) * len(before) > _MOST_PAIRS:
                continue
            taken = set[int]()
            for _, key, index in sorted(self._likenesses(keys, before), reverse=True):
                if key not in edits and index not in taken:
                    edits[key] = before[index]
                    taken.add(index)
        return edits

    def _likenesses(
        self, keys: list[str], before: list[Memory]
    ) -> Iterator[tuple[float, str, int]]:
        earlier = [_words(memory.content, memory.metadata) for memory in before]
        for key in keys if before else ():
            fields = self._items[key].fields
            words = _words(fields["content"], fields["metadata"])
            for index, others in enumerate(earlier):
                share = len(words & others) / max(len(words), len(others), 1)
                if share >= _LEAST_ALIKE:
                    yield share, key, index


def _words(content: str, metadata: Fields) -> set[str]:
    """Without those of its heading and path, which its neighbours have too."""
    place = f"{metadata.get('heading', '')} {metadata.get('path', '')}"
    return set(re.findall(r"\w+", content.lower())) - set(re.findall(r"\w+", place.lower()))


def _add(changes: Changes, file: str, line: int, fields: Fields) -> None:
    changes.events[file].append(ReadyEvent(line, msgspec.json.encode(fields)))


def _event_id(what: str, key: str, number: int) -> str:
    return derived_id(f"note/{what}/{key}/{number}")


def _file_of(memory: Memory) -> str:
    return str(memory.metadata[_MARK]["file"])


def _hash_of(memory: Memory) -> str:
    return str(memory.metadata[_MARK]["hash"])


async def _stored(client: Client) -> dict[str, Memory]:
    where = {f"{_MARK}.file": {"$gte": ""}, f"{_MARK}.hash": {"$gte": ""}}
    found, cursor = dict[str, Memory](), None
    while True:
        page = await client.list(10_000, cursor, "created", where=where)
        found |= {_hash_of(memory): memory for memory in page.memories}
        if not (cursor := page.cursor):
            return found


async def _counts(client: Client, what: str, keys: list[str]) -> tuple[dict[str, int], set[str]]:
    """How often that has happened to each item, and the items that were erased since."""
    counts, erased = dict.fromkeys(keys, 0), set[str]()
    for number in count():
        asked = {_event_id(what, key, number): key for key in keys if counts[key] == number}
        if not asked:
            break
        reply = await applied_among(client, list(asked))
        counts |= {asked[name]: number + 1 for name in reply.applied}
        erased |= {asked[name] for name in reply.erased}
    return counts, erased
