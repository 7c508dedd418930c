"""Running Reverie on this machine: `reverie up` and `reverie down`."""
