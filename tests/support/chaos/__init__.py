"""A seeded history of work and faults against separate processes, and a check of the outcome."""
