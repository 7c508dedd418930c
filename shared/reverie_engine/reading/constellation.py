"""An agent's memories at one moment, as points with links and labelled clusters."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from reverie.protocol import constellation as wire
from reverie.protocol import events, paging
from reverie.protocol.constellation import Activity, Cluster, ConstellationPage, Edge, Node
from reverie.protocol.times import SECOND, to_datetime
from reverie.protocol.verbs import Verbs
from reverie_engine.hrm.columns import Array, Column
from reverie_engine.hrm.rows import BLANK, ERASE, NOT_A_VERSION, REMOVED, SYNTHETIC
from reverie_engine.hrm.tables import Cache, Hrm
from reverie_engine.hrm.view import View
from reverie_engine.reading.layout import TRAINING_ROWS, Layout
from reverie_engine.reading.views import answers, viewpoint
from reverie_engine.text import terms

_BARS = 120
_MAX_LINKS = 400
_LABEL_CHARACTERS = 90
_LABEL_SAMPLE = 60
_UNPLACED = -1
_PLACED_AT_ONCE = 500  # each takes 10 KB meanwhile
_WORD = re.compile(r"[^\W\d_]{3,}")


class Chart(Cache):
    """A layout, and the places that it has given so far, by each memory's first row."""

    layout: Layout | None = None
    _trained_on = 0

    def is_outgrown(self, hrm: Hrm) -> bool:
        """A layout will do until the memories have doubled."""
        return len(_embedded(hrm)) >= max(1, 2 * self._trained_on)

    def training(self, hrm: Hrm) -> tuple[Array, int]:
        """The vectors to make a new layout from, and how many memories they stand for."""
        rows = _embedded(hrm)
        return _vectors(hrm, _sample(rows, rows, TRAINING_ROWS)), len(rows)

    def adopt(self, layout: Layout, trained_on: int) -> None:
        self.layout, self._trained_on = layout, trained_on
        self._places, self._clusters = Column("f"), Column("b")

    def places(self, hrm: Hrm, origins: Array) -> tuple[Array, Array]:
        if self.is_outgrown(hrm):
            vectors, count = self.training(hrm)
            self.adopt(Layout(vectors), count)
        assert self.layout is not None
        missing = len(hrm.rows) - len(self._clusters)
        self._places.extend(np.zeros(2 * missing, np.float32))
        self._clusters.extend(np.full(missing, _UNPLACED, np.int8))
        places, clusters = self._places.view().reshape(-1, 2), self._clusters.view()
        unplaced = origins[clusters[origins] == _UNPLACED]
        for start in range(0, len(unplaced), _PLACED_AT_ONCE):
            new = unplaced[start : start + _PLACED_AT_ONCE]
            places[new], clusters[new] = self.layout.place(_vectors(hrm, new))
        return places[origins], clusters[origins]


def _embedded(hrm: Hrm) -> Array:
    """The real rows that have vectors; or any that have, if no real one does."""
    embedded = hrm.passages.count.view() > 0
    real = embedded & (hrm.rows.flags.view() & (NOT_A_VERSION | SYNTHETIC) == 0)
    return np.flatnonzero(real if real.any() else embedded)


@answers(Verbs.constellation)
def constellation(view: View, request: wire.Constellation, max_bytes: int) -> ConstellationPage:
    """Links, clusters and activity come with the first page. Rows with no vector are not drawn."""
    hrm, table = view.hrm, view.hrm.rows
    visible = np.flatnonzero(view.admitted).astype(np.int32)
    drawable = visible[hrm.passages.count.view()[_anchors(hrm, visible)] > 0]
    rows = _sample(drawable, table.origin.view()[drawable], request.limit)
    wanted = [row for row in map(view.row_of, request.include) if row is not None]
    rows = np.union1d(rows, np.intersect1d(wanted, drawable)).astype(int) if wanted else rows
    moment = f"{to_datetime(view.clock):%Y-%m-%dT%H:%MZ}"
    past = view.as_of is not None or view.seq < hrm.progress.seq
    source = f"{hrm.agent} @ {moment}" if past else hrm.agent
    reply = ConstellationPage(source, len(visible), len(rows) < len(drawable), viewpoint(view))
    start = max(paging.position(request.cursor), 0)
    if not start:
        reply.activity = _activity(hrm, request)
    if not len(rows):
        return reply
    places, clusters = hrm.cache(Chart).places(hrm, _anchors(hrm, rows))
    if not start:
        reply.links = paging.fitting(_links(view, rows), max_bytes // 8)
        reply.clusters = _labelled(hrm, rows, places, clusters)
    nodes = _nodes(view, rows[start:], places[start:], clusters[start:])
    reply.nodes = paging.fitting(nodes, max_bytes * 7 // 8 - 16_384)
    end = start + len(reply.nodes)
    if end < len(rows):
        reply.cursor = str(end)
    return reply


def _anchors(hrm: Hrm, rows: Array) -> Array:
    """The rows whose vectors place these: each one's first, so that a revision does not move it."""
    firsts = hrm.rows.origin.view()[rows]
    return np.where(hrm.rows.flags.view()[firsts] & BLANK, rows, firsts)


def _vectors(hrm: Hrm, rows: Array) -> Array:
    first, _, slot, codes, scale = hrm.passages.arrays()
    slots = slot[first[rows]]
    return codes[slots] * scale[slots, None]


def _sample(rows: Array, keys: Array, limit: int) -> Array:
    """The rows whose keys hash lowest, so that samples at nearby moments share most points."""
    if len(rows) <= limit or not limit:
        return rows[:limit]
    hashes = keys.astype(np.uint32) * np.uint32(2654435761)
    return rows[hashes <= np.partition(hashes, limit - 1)[limit - 1]]


def _nodes(view: View, rows: Array, places: Array, clusters: Array) -> Iterator[Node]:
    table = view.hrm.rows
    born = table.ts.view()[table.origin.view()[rows]] // SECOND
    x, y = places.astype(float).round(4).T
    columns = (x, y, view.mass(rows).astype(float).round(2), clusters, view.synthetic[rows], born)
    for row, *values in zip(rows.tolist(), *(column.tolist() for column in columns), strict=True):
        yield Node(table.record(row).memory_id, table.content(row)[:_LABEL_CHARACTERS], *values)


def _links(view: View, rows: Array) -> Iterator[Edge]:
    table, journal, lineage = view.hrm.rows, view.hrm.journal, view.hrm.lineage
    origin = table.origin.view()
    derived = np.stack([lineage.origin.view(), origin[lineage.owner.view()]], axis=1)
    linked = journal.citations(journal.of_kind(events.LinkEvent, view.entries))[1].reshape(-1, 2)
    for pairs in (derived, linked):
        drawn = pairs[np.isin(pairs, origin[rows]).all(axis=1)][-_MAX_LINKS:]
        for pair in dict.fromkeys(map(tuple, drawn.tolist())):
            source, target = (table.record(row).memory_id for row in pair)
            yield Edge(source, target, "derived" if pairs is derived else "link")


def _labelled(hrm: Hrm, rows: Array, places: Array, clusters: Array) -> list[Cluster]:
    """Each cluster under the words that are common in it and rare in the others."""
    table, real = hrm.rows, hrm.rows.flags.view()[rows] & SYNTHETIC == 0
    counts: dict[int, Counter[str]] = {}
    for cluster in np.unique(clusters[real]).tolist():
        members = rows[real & (clusters == cluster)]
        counts[cluster] = Counter()
        for row in members[:: -(-len(members) // _LABEL_SAMPLE)].tolist():
            text = table.content(row)[:300]
            start = terms.after_speaker(text, table.record(row).source)
            counts[cluster].update(dict.fromkeys(_WORD.findall(text[start:].lower()), 1))
    everywhere = sum(counts.values(), Counter[str]())
    labelled = []
    for cluster, own in counts.items():
        ranked = sorted(own, key=lambda word: -(own[word] ** 2) / (everywhere[word] + 1))
        stems = {tuple(terms.keywords(w)): w for w in ranked[:40][::-1] if not terms.is_filler(w)}
        words = sorted(stems.values(), key=ranked.index)[:3]
        own_places = places[clusters == cluster]  # the label goes near the top, to hide few points
        x, y = float(np.median(own_places[:, 0])), float(np.quantile(own_places[:, 1], 0.15))
        labelled.append(Cluster(cluster, " · ".join(words), x, y, int((clusters == cluster).sum())))
    return labelled


def _activity(hrm: Hrm, request: wire.Constellation) -> Activity | None:
    moments = hrm.rows.ts.view()[hrm.rows.flags.view() & (ERASE | REMOVED | SYNTHETIC) == 0]
    if not len(moments):
        return None
    start = events.moment_of(request.activity_since, "activity_since") or int(moments.min())
    end = max(
        events.moment_of(request.activity_until, "activity_until") or int(moments.max()), start
    )
    bars = moments[(moments >= start) & (moments <= end)]
    bars -= start
    bars //= (end - start) // _BARS + 1
    counts = np.bincount(bars, minlength=_BARS).tolist()
    return Activity(to_datetime(start), to_datetime(end), counts)
