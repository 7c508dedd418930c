"""Fits the ranking's weights, and reports what they score on conversations left out of the fit.

Each conversation is used three ways: as it is, as standalone notes, and half and half. The last
two set the `note` weights, so that notes and turns compete fairly in one store.
"""

import asyncio
import json
import pickle
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from benchmarks import corpus, datasets
from reverie.protocol import times
from reverie.protocol.reads import Recall
from reverie_engine.embedding.chunks import CHUNK_BYTES
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message
from reverie_engine.ranking import weights
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of

NAMES = list(weights.FITTED)
FORM_WEIGHT = {"turns": 1.0, "mixed": 0.15, "notes": 0.15}
DATASET_WEIGHT = {"locomo": 1.0, "beam": 0.7}  # BEAM has a sixth as many questions
RECALL_WEIGHT, RIDGE, WIDTH = 20, 4e-3, 140


@dataclass
class Sample:
    """One form of one conversation. Each array has a row for each question."""

    conversation: datasets.Conversation
    form: str
    signals: np.ndarray  # question, candidate, signal
    fixed: np.ndarray  # what no fitted weight changes; very low for padding
    gains: np.ndarray
    credit: np.ndarray  # each candidate's share of the question's evidence
    baselines: dict[str, list[float]]


async def vectors_by_text(conversations: list[datasets.Conversation]) -> dict:
    texts = sorted({memory["content"] for one in conversations for memory in one.memories})
    path = corpus.CACHE / f"turns-{len(texts)}-{CHUNK_BYTES}.pickle"
    if not path.exists():
        with closing(Embedder(load_model(ModelSettings()))) as embedder:
            path.write_bytes(pickle.dumps(await embedder.texts(texts, print)))
    return dict(zip(texts, pickle.loads(path.read_bytes()), strict=True))


def store(conversation: datasets.Conversation, form: str, vectors: dict) -> Hrm:
    hrm = Hrm("a", load_model(ModelSettings()).space)
    for row, memory in enumerate(conversation.memories):
        if form == "notes" or (form == "mixed" and int(memory["conversation"]) % 2):
            memory = memory | {"conversation": None, "source": memory["source"] * (form != "notes")}
        fold(hrm, "remember", Message(row + 1, times.now() * 1000, "", json.dumps(memory).encode()))
        assert not len(hrm.skipped), hrm.skipped.kind_and_reason(0)
        hrm.passages.attach({row: vectors[memory["content"]]})
    return hrm


def sample(conversation: datasets.Conversation, form: str, vectors: dict) -> Sample:
    hrm, shape = store(conversation, form, vectors), (len(conversation.questions), WIDTH)
    ids = np.array([memory["memory_id"] for memory in conversation.memories])
    made = Sample(
        conversation,
        form,
        np.zeros((*shape, len(NAMES))),
        np.full(shape, -60.0),
        np.ones(shape),
        np.zeros(shape),
        defaultdict(list),
    )
    for number, (question, evidence) in enumerate(conversation.questions):
        request, credit = Recall(question), np.isin(ids, list(evidence)) / len(evidence)
        search = PreparedRecall(view_of(hrm, request, times.now()), request).search
        ranking = search.rank(load_model(ModelSettings()).embed_query(question))
        size = len(ranking.rows)
        values = np.array([ranking.signals[name] for name in NAMES]).T
        made.signals[number, :size] = values
        made.fixed[number, :size] = ranking.evidence - values @ list(weights.FITTED.values())
        made.gains[number, :size] = ranking.mass_gain * ranking.recency_gain
        made.credit[number, :size] = credit[ranking.rows]
        cosines = search.scan.closeness(np.arange(len(ids), dtype=np.int32))[1]
        for name, scores in (("cosine", cosines), ("BM25", search.scan.bm25)):
            made.baselines[name].append(credit[np.argsort(-scores)[:10]].sum())
    return made


def fit(samples: list[Sample], start: np.ndarray) -> np.ndarray:
    """Minimises the evidence's softmax loss, plus a smooth count of evidence outside the top 10."""
    questions = Counter[str]()
    for one in samples:
        questions[one.conversation.dataset] += len(one.credit) * (one.form == "turns")
    signals, fixed = (
        np.concatenate([getattr(s, name) for s in samples]) for name in ("signals", "fixed")
    )
    share = {name: DATASET_WEIGHT[name] / count for name, count in questions.items()}
    credit = np.concatenate(
        [s.credit * FORM_WEIGHT[s.form] * share[s.conversation.dataset] for s in samples]
    )
    evidence = np.nonzero(credit)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scores = signals @ values + fixed
        logs = log_softmax(scores, axis=1)
        slope = np.exp(logs) * credit.sum(axis=1, keepdims=True) - credit
        ahead = expit(1.5 * (scores[evidence[0]] - scores[evidence][:, None]))
        ranks = ahead.sum(axis=1)
        missed = expit(3 * np.log(ranks / 11))
        stake = RECALL_WEIGHT * credit[evidence]
        pull = (stake * missed * (1 - missed) * 3 / ranks)[:, None] * 1.5 * ahead * (1 - ahead)
        np.add.at(slope, evidence[0], pull)
        np.add.at(slope, evidence, -pull.sum(axis=1))
        total = -(logs * credit).sum() + stake @ missed + RIDGE * values @ values
        return total, slope.ravel() @ signals.reshape(-1, len(values)) + 2 * RIDGE * values

    return minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x


def recalls(one: Sample, values: np.ndarray) -> list[float]:
    relevance = expit((one.signals @ values + one.fixed - weights.MIDPOINT) / weights.SPREAD)
    top = np.argsort(-relevance * one.gains, axis=1)[:, :10]
    return list(np.take_along_axis(one.credit, top, axis=1).sum(axis=1))


def main() -> None:
    conversations = [one for one in datasets.conversations() if one.fitted]
    vectors = asyncio.run(vectors_by_text(conversations))
    samples = [sample(one, form, vectors) for one in conversations for form in FORM_WEIGHT]
    fitted = fit(samples, np.zeros(len(NAMES)))
    print("FITTED =", json.dumps(dict(zip(NAMES, fitted.round(2), strict=True)), indent=4))
    table = defaultdict(list)
    for left_out in conversations:
        values = fit([one for one in samples if one.conversation is not left_out], fitted)
        for one in (one for one in samples if one.conversation is left_out):
            table[left_out.dataset, one.form, "left out of the fit"] += recalls(one, values)
            if one.form == "turns":
                table[left_out.dataset, one.form, "in the fit"] += recalls(one, fitted)
            if one.form == "notes":
                for name, scores in one.baselines.items():
                    table[left_out.dataset, one.form, f"{name} alone"] += scores
    for (dataset, form, how), scores in table.items():
        print(f"{dataset:7} as {form}, {how:20} {np.mean(scores):.3f}  ({len(scores)} questions)")


if __name__ == "__main__":
    main()
