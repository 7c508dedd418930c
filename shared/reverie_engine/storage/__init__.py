"""From the streams to HRMs, and from HRMs to snapshots and files."""
