"""A file to numbered rows (`formats`), and rows to checked events (`reader`). It needs no NATS."""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample.jsonl")
