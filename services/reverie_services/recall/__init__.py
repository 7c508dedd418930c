"""Recall: folds the log, embeds its texts, answers reads and accepts writes."""
