"""Substrate: folds absorbs into the collective state, and reports on it."""
