"""Express: turns scored memories into text for a prompt, in a tense."""
