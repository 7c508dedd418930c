"""The replies to read verbs, from an HRM. No I/O."""
