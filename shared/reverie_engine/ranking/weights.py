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
# Nor do their speakers send several messages in a row. These are from turns cut into sentences. The
# second is half of what that gives, since in real chats two messages of a run can both be evidence.
WEIGHTS |= {"run_keywords": 0.38, "same_run": -1.8}

# For each unit of a cross-encoder's log of the odds. A row that it did not read has the least.
RERANK, LEAST_VERDICT = 0.3, -12.0

# Relevance is a logistic curve of the sum: 1/2 at the midpoint, and never flat in practice.
MIDPOINT = 10.0
SPREAD = 5.0
# The most that mass and recency can add, as a part of relevance. They settle near ties.
MASS_GAIN = 0.15
RECENCY_GAIN = 0.03

# The log of the odds that a later row replaces an earlier one: see `latest`.
REPLACING = {
    "bias": -5.08,
    "asks_present": 0.92,
    "asks_past": -2.79,
    "alike": 2.05,
    "nearest": 1.91,
    "same_words": 0.92,
    "restates": 0.62,
    "template": 0.94,
    "rarest_word": -0.04,
    "loses_words": 0.86,
    "loses_name": 0.09,
    "loses_figure": -0.14,
    "lead": 0.65,
    "meaning": 0.88,
    "change": 0.27,
    "old_change": -0.73,
    "announces": 0.32,
    "old_announces": -0.39,
    "alike_change": 1.16,
    "hedge": -0.45,
    "assistant": 0.22,
}
# Added for texts that share half their words, which in a tiny store have little else to show.
TWIN = 1.0
# A row is outdated by one whose odds pass 1. For the row that would lead, this chance is enough.
PLAUSIBLE = 0.22

# The log of the odds that a new fact outdates an earlier one, with no query: see `rivals`.
OUTDATING = {
    "bias": -7.62,
    "cosine": 5.34,
    "rare_words": -0.19,
    "overlap": 0.2,
    "same_words": 2.11,
    "parallel": 1.2,
    "same_names": 0.23,
    "other_names": 0.01,
    "another": -4.62,
    "figures": 0.26,
    "loses_figure": -0.2,
    "old_announces": -0.69,
    "announces": 0.57,
    "alike_change": 1.07,
    "old_standing": -0.25,
    "standing": -0.28,
    "both_standing": 0.24,
    "old_lasting": 0.2,
    "lasting": 0.36,
    "chatter": -0.53,
    "length": 0.15,
    "exclaims": -0.35,
    "change": 1.14,
    "old_hedge": -1.64,
    "adds": -0.44,
    "tentative": -1.21,
    "two_speakers": -0.2,
    "each_of_self": -0.87,
    "same_talk": -2.43,
    "rank": -0.58,
    "gap": 5.41,
}
SUGGESTED = 0.23  # the least confidence of a suggestion
