"""LanceDB, Chroma and mem0, in this process, with Reverie's embedder and no telemetry."""

import os
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np

from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings

os.environ |= {"ANONYMIZED_TELEMETRY": "False", "MEM0_TELEMETRY": "False"}

Rows = list[tuple[dict, np.ndarray]]
BATCH = 5000


def embed(text: str) -> np.ndarray:
    return load_model(ModelSettings()).embed([text])[0]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def batches(rows: Rows):
    numbered = enumerate(rows)
    while batch := list(islice(numbered, BATCH)):
        yield batch


class Lance:
    """Hybrid search, with a vector index and a full-text index."""

    def __init__(self, folder: Path) -> None:
        import lancedb

        self._database = lancedb.connect(folder / "lance")

    def load(self, rows: Rows) -> None:
        import pyarrow

        vectors = pyarrow.array(np.concatenate([vector for _, vector in rows]))
        data = {
            "text": [fields["content"] for fields, _ in rows],
            "ts": [fields["ts"] for fields, _ in rows],
            "vector": pyarrow.FixedSizeListArray.from_arrays(vectors, len(rows[0][1])),
        }
        self._table = self._database.create_table("memories", pyarrow.table(data))
        if len(rows) >= 256:  # the fewest that its index can be trained on
            self._table.create_index(metric="cosine")
        self._table.create_fts_index("text")

    def recall(self, query: str) -> list:
        search = self._table.search(query_type="hybrid").vector(embed(query)).text(query)
        return search.distance_type("cosine").limit(10).to_list()


class Chroma:
    def __init__(self, folder: Path) -> None:
        import chromadb

        client = chromadb.PersistentClient(
            str(folder / "chroma"), chromadb.Settings(anonymized_telemetry=False)
        )
        self._collection = client.create_collection("memories", embedding_function=None)

    def load(self, rows: Rows) -> None:
        for batch in batches(rows):
            self._collection.add(
                ids=[str(number) for number, _ in batch],
                documents=[fields["content"] for _, (fields, _) in batch],
                metadatas=[{"ts": fields["ts"]} for _, (fields, _) in batch],
                embeddings=np.array([vector for _, (_, vector) in batch]),
            )

    def recall(self, query: str, before: int | None = None) -> dict:
        where = None if before is None else {"ts": {"$lte": before}}
        return self._collection.query(embed(query), n_results=10, where=where)


class Mem0:
    """With `infer=False` it calls no language model, though it insists on constructing a client."""

    def __init__(self, folder: Path) -> None:
        os.environ["MEM0_DIR"] = str(folder / "mem0")
        from mem0 import Memory

        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        store = {"path": str(folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
        self._memory = Memory.from_config(
            {
                "llm": unused,
                "history_db_path": str(folder / "history.db"),
                "embedder": unused,
                "vector_store": {"provider": "qdrant", "config": store},
            }
        )
        self._memory.llm, self._memory.embedding_model = None, self

    def embed(self, text: str, *_: object) -> list[float]:
        return embed(text).tolist()

    def embed_batch(self, texts: list[str], *_: object) -> list[list[float]]:
        return [self.embed(text) for text in texts]

    def load(self, rows: Rows) -> None:
        messages = [{"role": "user", "content": fields["content"]} for fields, _ in rows]
        assert len(self._memory.add(messages, user_id="a", infer=False)["results"]) == len(rows)

    def recall(self, query: str) -> list[dict]:
        return self._memory.search(query, filters={"user_id": "a"}, top_k=10)["results"]
