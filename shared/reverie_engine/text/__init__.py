"""Terms, sentences and dates in users' text, and quoting it safely."""
