"""What the observatory draws."""
