"""Fits the odds that a later row replaces an earlier one, leaving out one timeline at a time."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from benchmarks import datasets, fit, restatements
from reverie.protocol import times
from reverie.protocol.reads import Recall
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.ranking import latest, weights
from reverie_engine.ranking.placing import placed
from reverie_engine.ranking.results import Results
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of

NAMES = list(weights.REPLACING)
# How much one question of each kind counts.
WEIGHT = {"changed": 1, "past": 1, "stable": 1, "update": 1}
WEIGHT |= {"restated": 0.3, "reworded": 0.3, "unchanged": 0.3, "evidence": 0.05}
RIDGE = 0.3


@dataclass
class Case:
    """A question's contest, and which of its rows are right or stale."""

    store: str
    question: datasets.Question
    contest: latest.Contest
    belief: np.ndarray  # that each row would be taken for the answer
    right: np.ndarray
    stale: np.ndarray


def cases_of(conversation: datasets.Conversation, vectors: dict) -> Iterator[Case]:
    hrm = fit.store(conversation, "turns", vectors)
    ids = np.array([memory["memory_id"] for memory in conversation.memories])
    evidence = [datasets.Question(text, "evidence", own) for text, own in conversation.questions]
    for question in (one for one in evidence + conversation.changes if one.kind in WEIGHT):
        request = Recall(question.query)
        search = PreparedRecall(view_of(hrm, request, times.now()), request).search
        ranking = search.rank(load_model(ModelSettings()).embed_query(question.query))
        best, contest = Results(search, ranking).contest()
        for earlier, later in zip(*np.nonzero(contest.possible), strict=True):
            contest.possible[earlier, later] = not contest.rules_out(earlier, later)
        own = ids[ranking.rows[best]]
        right, stale = (np.isin(own, list(some)) for some in (question.right, question.stale))
        store = f"{conversation.dataset}/{conversation.name}"
        yield Case(store, question, contest, softmax(ranking.evidence[best] / 1.5), right, stale)


def choices(case: Case) -> Iterator[tuple]:
    """For each row that matters: its weight, its pairs, which can be chosen, and which should."""
    spare, labelled = latest.ROWS - len(case.belief), case.right | case.stale
    for row, belief in enumerate(case.belief):
        possible = case.contest.possible[row]
        wanted = possible & labelled & case.stale[row]
        weight = WEIGHT[case.question.kind] * max(belief, 0.25 * labelled[row])
        if weight > 0.004 and possible.any() and wanted.any() == case.stale[row]:
            features = np.pad(case.contest.features[row], ((0, spare), (0, 0)))
            yield weight, features, np.pad(possible, (0, spare)), np.pad(wanted, (0, spare))


def fitted(cases: list[Case]) -> np.ndarray:
    """A multinomial regression: each row chooses a later one, or none."""
    rows = (choice for case in cases for choice in choices(case))
    weight, features, possible, wanted = map(np.array, zip(*rows, strict=True))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp(np.minimum(features @ values, 30)) * possible
        total = 1 + odds.sum(axis=1)
        good = np.where(wanted.any(axis=1), (odds * wanted).sum(axis=1), 1)
        slope = weight[:, None] * (odds / total[:, None] - odds * wanted / good[:, None])
        gradient = np.einsum("rj,rjf->f", slope, features) + 2 * RIDGE * values
        return weight @ np.log(total / good) + RIDGE * values @ values, gradient

    return minimize(loss, np.zeros(len(NAMES)), jac=True, method="L-BFGS-B").x


def score(table: dict, label: str, cases: list[Case], values: np.ndarray | None) -> None:
    """With no values, the latest word is left out."""
    for case in cases:
        guesses = {} if values is None else case.contest.guesses(values)
        order = list(placed(range(len(case.belief)), guesses, {}))
        right, stale = (np.append(own[order], True).argmax() for own in (case.right, case.stale))
        found = case.right[order[:10]].sum() / len(case.question.right)
        table[label, case.question.kind].append((right == 0, right < 3, right < stale, found))


def load_cases(conversations: list[datasets.Conversation]) -> list[Case]:
    vectors = asyncio.run(fit.vectors_by_text(conversations))
    return [case for one in conversations for case in cases_of(one, vectors)]


def report(cases: list[Case], unseen: list[Case]) -> None:
    values, table = fitted(cases), defaultdict(list)
    print("REPLACING =", json.dumps(dict(zip(NAMES, values.round(2), strict=True)), indent=4))
    for store in sorted({case.store for case in cases if case.store.startswith("timeline")}):
        others = fitted([case for case in cases if case.store != store])
        score(table, "timelines, left out", [case for case in cases if case.store == store], others)
    for label, some in (("in the fit", cases), ("unseen", unseen)):
        for name in sorted({case.store.partition("/")[0] for case in some}):
            own = [case for case in some if case.store.startswith(name)]
            score(table, f"{name}, {label}", own, values)
            score(table, f"{name}, {label}, switched off", own, None)
    print(f"{'':50} first  top 3  beats stale  recall@10")
    for (label, kind), rows in table.items():
        figures = "  ".join(f"{mean:.3f}" for mean in np.mean(rows, axis=0))
        print(f"{label:40}{kind:10} {figures}  ({len(rows)})")


def main() -> None:
    public = datasets.conversations()
    fitting = [one for one in public if one.fitted] + datasets.timelines()
    unseen = [one for one in public if not one.fitted] + restatements.stores(fitted=False)
    report(load_cases(fitting + restatements.stores(fitted=True)), load_cases(unseen))


if __name__ == "__main__":
    main()
