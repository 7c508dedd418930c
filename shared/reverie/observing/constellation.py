"""An agent's memories at one moment, as points with links and labelled clusters."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from reverie import events, terms
from reverie.api import paging
from reverie.api.observing import Activity, Cluster, Constellation, Edge, Node, Sky
from reverie.hrm.columns import Array, Column
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import ERASE, ERASED, NOT_A_VERSION, SYNTHETIC
from reverie.hrm.view import View
from reverie.observing.layout import TRAINING_ROWS, Layout
from reverie.times import SECOND, to_datetime

_BARS = 120
_MAX_LINKS = 400
_LABEL_CHARACTERS = 90
_LABEL_SAMPLE = 60
_UNPLACED = -1
_WORD = re.compile(r"[^\W\d_]{3,}")


class Chart:
    """A layout, and the places that it has given so far, by each memory's first row."""

    def __init__(self, layout: Layout, trained_on: int) -> None:
        self.layout, self.trained_on = layout, trained_on
        self._places, self._clusters = Column("f"), Column("b")

    def places(self, hrm: Hrm, origins: Array) -> tuple[Array, Array]:
        missing = len(hrm.rows) - len(self._clusters)
        self._places.extend(np.zeros(2 * missing))
        self._clusters.extend(np.full(missing, _UNPLACED))
        places, clusters = self._places.view().reshape(-1, 2), self._clusters.view()
        if len(new := origins[clusters[origins] == _UNPLACED]):
            places[new], clusters[new] = self.layout.place(_vectors(hrm, new))
        return places[origins], clusters[origins]


def training_set(hrm: Hrm) -> tuple[Array, int] | None:
    """The vectors to lay a new chart out from, and how many memories that stands for.

    None while the chart that there is will do: until the memories have doubled.
    """
    chart: Chart | None = hrm.caches.get("chart")
    real = hrm.rows.flags.view() & (NOT_A_VERSION | SYNTHETIC) == 0
    embedded = hrm.passages.count.view() > 0
    rows = np.flatnonzero(embedded & real if (embedded & real).any() else embedded)
    if not len(rows) or (chart and len(rows) < 2 * chart.trained_on):
        return None
    return _vectors(hrm, _sample(rows, rows, TRAINING_ROWS)), len(rows)


def sky(view: View, request: Constellation, max_bytes: int) -> Sky:
    """Links, clusters and activity come with the first page. Rows with no vector are not drawn."""
    hrm, table = view.hrm, view.hrm.rows
    chart: Chart | None = hrm.caches.get("chart")
    visible = np.flatnonzero(view.admitted)
    drawable = visible[hrm.passages.count.view()[table.origin.view()[visible]] > 0]
    rows = _sample(drawable, table.origin.view()[drawable], request.limit)
    wanted = [row for row in map(view.row_of, request.include) if row is not None]
    rows = np.union1d(rows, np.intersect1d(wanted, drawable)).astype(int) if wanted else rows
    moment = f"{to_datetime(view.clock):%Y-%m-%dT%H:%MZ}"
    past = view.as_of is not None or view.seq < hrm.progress.seq
    source = f"{hrm.agent} @ {moment}" if past else hrm.agent
    reply = Sky(
        source, [], [], [], None, len(visible), len(rows) < len(drawable), None, view.viewpoint
    )
    start = max(paging.cursor_numbers(request.cursor, 1)[0], 0) if request.cursor else 0
    if not start:
        reply.activity = _activity(hrm)
    if chart is None or not len(rows):
        return reply
    places, clusters = chart.places(hrm, table.origin.view()[rows])
    if not start:
        reply.links = paging.fitting(_links(view, rows), max_bytes // 8)
        reply.clusters = _labelled(hrm, rows, places, clusters)
    nodes = _nodes(view, rows[start:], places[start:], clusters[start:])
    reply.nodes = paging.fitting(nodes, max_bytes * 7 // 8 - 16_384)
    if (end := start + len(reply.nodes)) < len(rows):
        reply.cursor = str(end)
    return reply


def _vectors(hrm: Hrm, rows: Array) -> Array:
    first, _, slot, codes, scale = hrm.passages.arrays()
    slots = slot[first[rows]]
    vectors: Array = codes[slots] * scale[slots, None]
    return vectors


def _sample(rows: Array, keys: Array, limit: int) -> Array:
    """The rows whose keys hash lowest, so that samples at nearby moments share most points."""
    if len(rows) <= limit:
        return rows
    hashes = keys.astype(np.uint32) * np.uint32(2654435761)
    chosen: Array = rows[hashes <= np.partition(hashes, limit - 1)[limit - 1]]
    return chosen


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
    linked = journal.citations(journal.of_kind(events.Link, view.entries))[1].reshape(-1, 2)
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


def _activity(hrm: Hrm) -> Activity | None:
    moments = hrm.rows.ts.view()[hrm.rows.flags.view() & (ERASE | ERASED | SYNTHETIC) == 0]
    if not len(moments):
        return None
    start, end = int(moments.min()), int(moments.max())
    bars = (moments - start) // ((end - start) // _BARS + 1)
    return Activity(
        to_datetime(start), to_datetime(end), np.bincount(bars, minlength=_BARS).tolist()
    )
