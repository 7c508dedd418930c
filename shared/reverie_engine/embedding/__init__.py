"""From text to quantised vectors."""
