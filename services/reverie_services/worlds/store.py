"""Worlds' SQLite file. It is a projection: if it is lost or unreadable, it is made again."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from reverie_engine.messages import START, Checkpoint

# Raise this when the schema or the reading of claims changes, and the file is rebuilt.
VERSION = 4

log = structlog.get_logger()

_PRAGMAS = ("journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON", "cache_size=-65536")
_SCHEMA = """
CREATE TABLE positions (stream TEXT PRIMARY KEY, checkpoint TEXT NOT NULL);
-- One row, and so one outcome, for each T3 event. Only those in the pool keep their text.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY, workspace TEXT NOT NULL, event_id TEXT NOT NULL, memory_id TEXT,
    log_seq INTEGER, stored_at INTEGER NOT NULL, outcome TEXT NOT NULL, reason TEXT,
    content TEXT, source TEXT, conversation TEXT, occurred_at INTEGER, expires_at INTEGER,
    vector BLOB, first_ts INTEGER, UNIQUE (workspace, event_id)
);
CREATE INDEX by_memory ON events (workspace, memory_id, log_seq);
CREATE INDEX in_pool ON events (workspace, memory_id) WHERE outcome IN ('pooled', 'evidence');
CREATE INDEX by_outcome ON events (outcome, stored_at);
CREATE INDEX by_expiry ON events (expires_at) WHERE expires_at IS NOT NULL;
-- A group is claims that all support each other. `opposed` holds pairs that contradict.
-- `strength` is set if one of them states a standing preference.
CREATE TABLE claim_groups (
    id INTEGER PRIMARY KEY, workspace TEXT, rule_id TEXT, status TEXT, strength REAL
);
CREATE INDEX by_strength ON claim_groups (workspace, strength) WHERE status = 'instruction';
CREATE INDEX by_status ON claim_groups (workspace, id) WHERE status IS NOT NULL;
CREATE INDEX by_rule ON claim_groups (rule_id) WHERE rule_id IS NOT NULL;
CREATE TABLE claims (
    group_id INTEGER, seq INTEGER, start INTEGER, occasion TEXT NOT NULL, claim TEXT NOT NULL,
    reworded INTEGER NOT NULL, PRIMARY KEY (group_id, seq, start)
) WITHOUT ROWID;
CREATE INDEX by_event ON claims (seq);
-- The standing claims, which may join in other words.
CREATE TABLE standing (seq INTEGER PRIMARY KEY, workspace TEXT, group_id INTEGER, start INTEGER);
CREATE INDEX latest_standing ON standing (workspace, seq);
-- A rule that a language model worded, with a row for each memory that it names.
CREATE TABLE worded (
    workspace TEXT, seq INTEGER, memory_id TEXT, PRIMARY KEY (workspace, seq, memory_id)
) WITHOUT ROWID;
CREATE INDEX by_worded_memory ON worded (workspace, memory_id);
CREATE TABLE keys (
    key INTEGER, whole INTEGER, group_id INTEGER, PRIMARY KEY (key, whole, group_id)
) WITHOUT ROWID;
CREATE INDEX by_group ON keys (group_id);
CREATE TABLE opposed (one INTEGER, other INTEGER, PRIMARY KEY (one, other)) WITHOUT ROWID;
-- From WORLDS_EVENTS. `published` is 0 until our own promotion has been read back from there.
CREATE TABLE promotions (rule_id TEXT PRIMARY KEY, workspace TEXT, event TEXT, published INTEGER);
CREATE INDEX unpublished ON promotions (published) WHERE published = 0;
CREATE TABLE citations (
    workspace TEXT, memory_id TEXT, version TEXT, start INTEGER, rule_id TEXT,
    PRIMARY KEY (workspace, memory_id, version, start)
) WITHOUT ROWID;
CREATE TABLE decisions (
    seq INTEGER PRIMARY KEY, workspace TEXT, rule_id TEXT, event_id TEXT, status TEXT,
    stored_at INTEGER, UNIQUE (workspace, event_id)
);
CREATE INDEX by_decided_rule ON decisions (rule_id);
"""


@contextmanager
def open_database(path: Path, *, afresh: bool = False) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(path, fcntl.LOCK_SH), closing(_open(path, afresh)) as database:
        yield database


def discard_unused(path: Path) -> None:
    """No erasure reaches a standby's file. But replicas may share a folder, and so the file."""
    if path.exists():
        with suppress(BlockingIOError), _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):  # if in use
            _remove(path)


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    with path.with_suffix(".lock").open("ab") as lock:
        fcntl.flock(lock, mode)
        yield


def _remove(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _open(path: Path, afresh: bool) -> sqlite3.Connection:
    if not afresh:
        database = sqlite3.connect(path)
        try:
            if database.execute("PRAGMA user_version").fetchone()[0] == VERSION:
                if database.execute("PRAGMA quick_check(1)").fetchone()[0] == "ok":
                    return _configured(database)
                log.warning("rebuilding the file, which is damaged")
        except sqlite3.DatabaseError as error:
            if not is_corrupt(error):  # such as a full disk
                database.close()
                raise
            log.warning("rebuilding the file, which cannot be read", reason=str(error))
        database.close()
    _remove(path)
    path.touch(mode=0o600)
    database = _configured(sqlite3.connect(path))
    database.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;")
    return database


def _configured(database: sqlite3.Connection) -> sqlite3.Connection:
    for setting in _PRAGMAS:
        database.execute(f"PRAGMA {setting}")
    return database


def is_at_fault(error: BaseException) -> bool:
    """Whether the error is the file's or the disk's, and not that of what was to be stored."""
    return type(error) in (sqlite3.DatabaseError, sqlite3.OperationalError)


def is_corrupt(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def position(database: sqlite3.Connection, stream: str) -> Checkpoint:
    query = "SELECT checkpoint FROM positions WHERE stream = ?"
    found = database.execute(query, [stream]).fetchone()
    return msgspec.json.decode(found[0], type=Checkpoint) if found else START


def advance(database: sqlite3.Connection, stream: str, checkpoint: Checkpoint) -> None:
    """Call it within the transaction that holds the messages' effects."""
    text = msgspec.json.encode(checkpoint).decode()
    database.execute("REPLACE INTO positions VALUES (?, ?)", [stream, text])


def scrub(database: sqlite3.Connection) -> None:
    """Rewrites the file, so that no deleted text is left in a gap of a page or in the journal."""
    database.execute("VACUUM")
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
