"""What each signal counts for. `make fit` prints the fitted ones; docs/ranking.md explains them."""

FITTED = {
    "meaning": 1.07,
    "keywords": 0.71,
    "coverage": 0.09,
    "phrase": 0.5,
    "named_source": 2.88,
    "in_period": 1.51,
    "near_period": 2.4,
    "tells_time": 1.69,
    "first_person": 0.81,
    "length": -0.84,
    "question": -0.41,
    "assistant": -2.11,
    "echo": -0.46,
    "opening": 1.12,
    "answer_meaning": 0.3,
    "answer_keywords": 0.57,
    "earlier_keywords": 0.38,
    "reply_meaning": 0.28,
    "assistant_reply": 0.27,
    "nearby_meaning": 0.38,
    "conversation_meaning": 0.19,
    "conversation_keywords": 0.92,
    "note": 1.41,
    "note_meaning": 0.72,
    "note_keywords": 0.24,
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
