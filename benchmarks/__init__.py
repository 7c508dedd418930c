"""Benchmarks and their targets. See docs/benchmarks.md."""
