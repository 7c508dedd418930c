"""Access to NATS and its streams."""
