"""The substrate: 96 classes of waves that all agents add to."""
