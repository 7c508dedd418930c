"""The statistics behind a query's scores, as they travel between shards."""

from msgspec import Struct


class Census(Struct):
    """What a query's scores take from all the facts, of one agent or of several together."""

    documents: int
    length: int  # in keywords
    holders: list[int]  # for each of the query's terms
    centre: bytes  # float32
    best_bm25: float = 0.0  # known only once rows have been scored by the rest
