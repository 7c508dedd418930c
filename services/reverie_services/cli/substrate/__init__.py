"""`reverie substrate`. These commands read its log themselves, and need no service."""
