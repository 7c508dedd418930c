"""What each signal counts for. `make fit` prints the fitted ones; docs/ranking.md explains them."""

FITTED = {
    "meaning": 1.58,
    "keywords": 1.59,
    "overlap": -1.36,
    "phrase": 0.74,
    "named_source": 2.75,
    "in_period": 1.65,
    "near_period": 2.51,
    "tells_time": 1.71,
    "first_person": 0.97,
    "question": -0.36,
    "assistant": -3.24,
    "echo": -0.46,
    "opening": 1.12,
    "answer_meaning": 0.32,
    "answer_keywords": 0.56,
    "earlier_keywords": 0.34,
    "reply_meaning": 0.26,
    "assistant_reply": 0.19,
    "nearby_meaning": 0.37,
    "conversation_meaning": 0.22,
    "conversation_keywords": 0.93,
    "note": 1.47,
    "note_meaning": 0.78,
    "note_keywords": 0.26,
}
# The data sets have no questions about error codes, and no turns that say only "ok". These put an
# exact code ahead of any look-alike, and filler behind any turn that says something.
WEIGHTS = FITTED | {"identifier": 8.0, "filler": -3.0}

# Relevance is a logistic curve of the sum: 1/2 at the midpoint, and never flat in practice.
MIDPOINT = 10.0
SPREAD = 5.0
# The most that mass and recency can add, as a part of relevance. They settle near ties.
MASS_GAIN = 0.15
RECENCY_GAIN = 0.03
