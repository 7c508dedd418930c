"""A model that reads a query and a text together, and says how well the one answers the other."""

from collections.abc import Sequence
from functools import cache

from reverie.protocol.errors import InvalidInput, Unavailable
from reverie_engine import settings
from reverie_engine.embedding.graphs import Graph
from reverie_engine.embedding.sources import RERANKER, locate

_MOST_TOKENS = 160  # of the pair
_QUERY_CHARACTERS = 300


def configured_name() -> str:
    if name := settings.reranker():
        return name
    raise InvalidInput("rerank needs REVERIE_RERANKER, such as Xenova/ms-marco-MiniLM-L-6-v2")


def scores(name: str, query: str, texts: Sequence[str]) -> list[float]:
    """The log of the odds, for each text. It blocks, and the first call loads the model."""
    graph, found = _loaded(name), []
    for text in texts:
        pair = graph.tokenizer.encode(
            (query[-_QUERY_CHARACTERS:], text), encode_special_tokens=True
        )
        output = graph.run(pair.ids, pair.type_ids)
        if output.shape != (1,):
            raise Unavailable(f"the model {name} is no cross-encoder with one score")
        found.append(float(output[0]))
    return found


@cache
def _loaded(name: str) -> Graph:
    return Graph(name, locate(name, RERANKER), _MOST_TOKENS)
