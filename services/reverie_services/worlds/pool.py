"""The observation pool: what becomes of each T3 event, and of each promotion and decision.

Each event gets exactly one outcome, stored in the same transaction as the stream's position. Only
an observation that is in the pool keeps its text.
"""

import sqlite3
from collections.abc import Callable

import numpy as np
import structlog

from reverie.protocol import subjects, t3
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput, Unavailable, described
from reverie.protocol.events import EXTRACTED, RULE, moment_of
from reverie.protocol.ids import key_of
from reverie.protocol.times import DAY
from reverie.protocol.vectors import Space, Vector
from reverie_engine.embedding.vectors import quantise, unit
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import ASSISTANT_NAMES
from reverie_engine.log import streams
from reverie_engine.messages import Checkpoint, Message
from reverie_engine.text import probes, terms
from reverie_services.worlds import events, store
from reverie_services.worlds.claim_groups import ClaimGroups
from reverie_services.worlds.claims import Claim, claims_in, is_small_talk, with_standing

RETENTION = 365 * DAY
IN_POOL = "outcome IN ('pooled', 'evidence')"
_KEPT_CHARACTERS = 4000
_NEEDS_SCRUB = "scrub"
_LAST_EXPIRY = "expiry"

log = structlog.get_logger()


class Pool:
    """`embed` is called only for a text that came with no vector of `model`, when one is needed."""

    def __init__(
        self, database: sqlite3.Connection, model: str, embed: Callable[[str], Array]
    ) -> None:
        self.database, self._model, self._embed = database, model, embed
        self.skipped = 0  # promotions and decisions that could not be read
        self._run = database.execute
        self.groups = ClaimGroups(
            database, self._vector_of, rewords=probes.name_of(model) in probes.FAMILIES
        )

    def observe(self, messages: list[Message]) -> None:
        self._apply(streams.T3, messages, self._observe, self._set_aside)

    def learn(self, messages: list[Message]) -> None:
        """Applies promotions and decisions."""

        def skip(message: Message, reason: str) -> None:
            self.skipped += 1
            log.warning("skipped an event", stream=streams.WORLDS, seq=message.seq, reason=reason)

        self._apply(streams.WORLDS, messages, self._learn, skip)

    def _apply(
        self,
        stream: str,
        messages: list[Message],
        apply: Callable[[Message], None],
        skip: Callable[[Message, str], None],
    ) -> None:
        """In one transaction; or, if a message cannot be applied, in one each, to leave it out."""
        try:
            with self.database:
                for message in messages:
                    apply(message)
                self._advance(stream, messages[-1])
        except Exception as error:
            if store.is_at_fault(error):
                raise
            if len(messages) > 1:
                for message in messages:
                    self._apply(stream, [message], apply, skip)
                return
            with self.database:
                skip(messages[0], described(error))
                self._advance(stream, messages[0])

    def _learn(self, message: Message) -> None:
        _, _, kind, workspace = message.subject.split(".")
        if kind == "promoted":
            self._promoted(workspace, decode(message.data, events.Promoted))
        elif kind == "decided":
            self._decided(workspace, decode(message.data, events.Decision), message)
        else:
            raise InvalidInput("unknown kind; the kinds are promoted and decided")

    def expire(self, now: int) -> None:
        with self.database:
            changes = self.database.total_changes
            self._withdraw("expires_at <= ?", [now], "it expired")
            stale = "outcome = 'pooled' AND stored_at <= ?"
            cited = (
                "SELECT 1 FROM claims JOIN opposed ON one = group_id "
                "JOIN claim_groups ON id = other "
                "WHERE claims.seq = events.seq AND status IS NOT NULL "
                "UNION ALL SELECT 1 FROM worded "
                "WHERE (worded.workspace, worded.memory_id) = (events.workspace, events.memory_id)"
            )
            self._withdraw(f"{stale} AND NOT EXISTS ({cited})", [now - RETENTION], "it grew stale")
            if self.database.total_changes != changes:
                store.advance(self.database, _LAST_EXPIRY, Checkpoint(0, now * 1000))

    def last_expiry(self) -> int:
        """When the clock last made an observation leave the pool."""
        return store.position(self.database, _LAST_EXPIRY).stored_ns // 1000

    def scrub_if_needed(self) -> None:
        if store.position(self.database, _NEEDS_SCRUB).seq:
            store.scrub(self.database)
            with self.database:
                store.advance(self.database, _NEEDS_SCRUB, Checkpoint())

    def counts(self) -> dict[str, int]:
        return dict(self._run("SELECT outcome, count(*) FROM events GROUP BY outcome"))

    def _advance(self, stream: str, message: Message) -> None:
        store.advance(self.database, stream, Checkpoint(message.seq, message.stored_ns))

    def _observe(self, message: Message) -> None:
        _, _, kind, workspace = message.subject.split(".")
        if kind not in ("written", "forgotten"):
            raise InvalidInput("unknown kind; the kinds are written and forgotten")
        event = decode(message.data, t3.MemoryWritten if kind == "written" else t3.MemoryForgotten)
        if not 0 <= (event.log_seq or 0) < 2**63:
            raise InvalidInput("log_seq is out of range")
        if isinstance(event, t3.MemoryWritten):
            self._written(workspace, message, event)
        elif isinstance(event, t3.MemoryForgotten):
            self._forgotten(workspace, message, event)

    def _set_aside(self, message: Message, reason: str) -> None:
        workspace = subjects.workspace_of(message.subject)
        self._record(workspace, message, t3.MemoryPointer(memory_id=""), "set_aside", reason)

    def _record(
        self,
        workspace: str,
        message: Message,
        event: t3.MemoryPointer,
        outcome: str,
        reason: str | None,
        body: tuple[object, ...] = (None,) * 7,
    ) -> bool:
        """False for a redelivery."""
        event_id = _event_id(event, message)
        identity = (message.seq, workspace, event_id, event.memory_id or None, event.log_seq)
        values = (*identity, message.stored_ns // 1000, outcome, reason, *body)
        return self._run(f"INSERT OR IGNORE INTO events VALUES (?{',?' * 14})", values).rowcount > 0

    def _written(self, workspace: str, message: Message, event: t3.MemoryWritten) -> None:
        recorded_at = moment_of(event.recorded_at, "recorded_at") or message.stored_ns // 1000
        occurred_at = moment_of(event.occurred_at, "occurred_at") or recorded_at
        expires_at = moment_of(event.expires_at, "expires_at")
        text, source = (event.content or "")[:_KEPT_CHARACTERS], event.source
        query = "SELECT max(log_seq) FROM events WHERE workspace = ? AND memory_id = ?"
        (newest,) = self._run(query, [workspace, event.memory_id]).fetchone()
        if None not in (newest, event.log_seq) and newest > event.log_seq:
            self._record(workspace, message, event, "withdrawn", "a later event ended it")
            return
        worded = _worded_from(event)
        claims: list[Claim] = []
        if reason := _why_discarded(event, text, worded):
            new = self._record(workspace, message, event, "discarded", reason)
        else:
            codes = event.vectors[0].int8 if event.vectors else None
            codes = codes if event.embedding_model == self._model else None
            claims = [] if worded else self._claims(text, source, codes)
            conversation = None if event.conversation is None else str(event.conversation)
            first_ts = moment_of(event.was_ts, "was_ts") or recorded_at
            body = (text or None, source, conversation, occurred_at, expires_at)
            more = (codes if claims else None, first_ts if event.producer == t3.PRODUCER else None)
            reason = None if text else "no body"
            outcome = "evidence" if worded else "pooled"
            new = self._record(workspace, message, event, outcome, reason, body + more)
        if not new:
            return
        older = "workspace = ? AND memory_id = ? AND seq != ?"
        self._withdraw(older, [workspace, event.memory_id, message.seq], "it was revised")
        # Observations are independent if they are from different conversations, or else days.
        day = f"on {occurred_at // DAY}"
        occasion = day if event.conversation is None else f"in {event.conversation}"
        for claim in claims:
            self.groups.add(workspace, message.seq, occasion, claim)
        named = [(workspace, message.seq, memory_id) for memory_id in worded]
        self.database.executemany("INSERT OR IGNORE INTO worded VALUES (?, ?, ?)", named)

    def _claims(self, text: str, source: str | None, codes: bytes | None) -> list[Claim]:
        claims = claims_in(text, source)
        if not text or (source or "").lower() in ASSISTANT_NAMES:
            return claims
        space = Space(self._model, "", len(codes or b""))
        vector = _direction(codes or b"") if probes.family_of(space) else None
        kinds = probes.kinds_of(text, vector, space, terms.after_speaker(text, source))
        return with_standing(text, source, claims, kinds)

    def _forgotten(self, workspace: str, message: Message, event: t3.MemoryForgotten) -> None:
        if event.pruned:
            self._pruned(workspace, message, event)
            return
        if not (event.memory_id or event.all):
            raise InvalidInput("it has no memory_id")
        reason = "it was erased" if event.erased else "it was forgotten"
        if not self._record(workspace, message, event, "ending", reason):
            return
        ended = "workspace = ? AND coalesce(log_seq <= ?, 1)"
        # Recall announces no version of a memory between its erase and the news of that.
        final = event.erased and event.producer == t3.PRODUCER
        values: list[object] = [workspace, None if final else event.log_seq]
        if not event.all:
            ended, values = f"{ended} AND memory_id = ?", [*values, event.memory_id]
        self._withdraw(ended, values, reason)
        if event.erased:
            store.advance(self.database, _NEEDS_SCRUB, Checkpoint(message.seq))

    def _pruned(self, workspace: str, message: Message, event: t3.MemoryForgotten) -> None:
        """Of each memory's events, the last is enough to tell a redelivery of the others."""
        if self._record(workspace, message, event, "ending", "old versions were pruned"):
            self._run(
                "DELETE FROM events WHERE workspace = ?1 AND outcome = 'withdrawn' AND log_seq < "
                "(SELECT max(log_seq) FROM events AS own "
                "WHERE own.workspace = ?1 AND own.memory_id = events.memory_id)",
                [workspace],
            )
            store.advance(self.database, _NEEDS_SCRUB, Checkpoint(message.seq))

    def _withdraw(self, condition: str, values: list[object], reason: str) -> None:
        query = f"SELECT seq, workspace FROM events WHERE {condition} AND {IN_POOL}"
        for seq, workspace in self._run(query, values).fetchall():
            self._run("DELETE FROM worded WHERE workspace = ? AND seq = ?", [workspace, seq])
            self.groups.withdraw(seq)
            self._run(
                "UPDATE events SET outcome = 'withdrawn', reason = ?, content = NULL, "
                "source = NULL, conversation = NULL, occurred_at = NULL, expires_at = NULL, "
                "vector = NULL WHERE seq = ?",
                [reason, seq],
            )

    def _promoted(self, workspace: str, event: events.Promoted) -> None:
        self._run("REPLACE INTO promotions VALUES (?, ?, NULL, 1)", [event.rule_id, workspace])
        self.database.executemany(
            "INSERT OR IGNORE INTO citations VALUES (?, ?, ?, ?, ?)",
            [(workspace, c.memory_id, c.version, c.start, event.rule_id) for c in event.evidence],
        )

    def _decided(self, workspace: str, event: events.Decision, message: Message) -> None:
        row = (message.seq, workspace, event.rule_id, event.event_id, event.status)
        stored_at = message.stored_ns // 1000
        self._run("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?)", [*row, stored_at])
        self.groups.reassess_rule(event.rule_id)

    def _vector_of(self, seq: int) -> Array | None:
        query = "SELECT vector, content FROM events WHERE seq = ?"
        codes, text = self._run(query, [seq]).fetchone()
        if codes is None:
            try:
                codes = (quantise(self._embed(text)) or Vector(b"", 0)).int8
            except Unavailable as error:
                log.warning("an observation is compared by its words alone", reason=str(error))
                return None
            self._run("UPDATE events SET vector = ? WHERE seq = ?", [codes, seq])
        return _direction(codes) if codes else None


def _event_id(event: t3.MemoryPointer, message: Message) -> str:
    return event.event_id or key_of(message.subject.encode() + message.data).hex()


def _direction(codes: bytes) -> Array:
    return unit(np.frombuffer(codes, np.int8).astype(np.float32))


def _worded_from(event: t3.MemoryWritten) -> list[str]:
    """The evidence of a rule that a language model worded; none for any other memory."""
    is_rule = event.source == EXTRACTED and event.modality == RULE
    named = event.derived_from if is_rule and isinstance(event.derived_from, list) else []
    return [name for name in named if isinstance(name, str)]


def _why_discarded(event: t3.MemoryWritten, text: str, worded: list[str]) -> str | None:
    if event.simulated or event.dreamed:
        return "it is synthetic"
    if event.source == EXTRACTED and event.derived_from:
        return None if worded and text else "it repeats the memory that it was extracted from"
    return "it is small talk" if text and is_small_talk(text, event.source) else None
