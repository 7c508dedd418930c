"""What an episode is about, and what kind of thing that is. No I/O, and no language model."""
