"""What several services share. `docs/architecture.md` has a map."""
