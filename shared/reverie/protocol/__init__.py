"""What travels: events, requests, replies, verbs, errors, subjects, ids and times."""
