"""Finding and ordering the memories that match a query. No I/O."""
