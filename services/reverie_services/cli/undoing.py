"""`reverie rollback`, which asks first, and the command that undoes another."""

import argparse
import shlex
import sys

from msgspec import structs

from reverie import Client, Rejected
from reverie.client.connection import without_secrets
from reverie.protocol.times import now, to_datetime
from reverie.protocol.upkeep import Rollback, RolledBack
from reverie.protocol.verbs import Verbs
from reverie_services.cli.output import note

_SHOWN = 20
_PATIENCE = 86_400.0  # a rollback goes on whether or not anyone waits


def tell_undo(arguments: argparse.Namespace, seq: int) -> None:
    """`seq` is the log position before the change."""
    whose = ["--agent", arguments.agent] if arguments.agent else ["--user", arguments.user]
    where = ["--nats-url", without_secrets(arguments.nats_url)] if arguments.nats_url else []
    command = shlex.join(["reverie", "rollback", "--to-seq", str(seq), *whose, *where])
    note(f"To undo this, and all that follows it: {command}")


async def roll_back(client: Client, request: Rollback, arguments: argparse.Namespace) -> RolledBack:
    client.timeout = _PATIENCE
    if request.dry_run:
        return await _previewed(client, request)
    while not arguments.yes:
        shown = await _previewed(client, request)
        _confirm()
        request = structs.replace(request, to=None, to_seq=shown.to_seq)
        meanwhile = await client.diff(1, since_seq=shown.seq, at=to_datetime(now()))
        if not (meanwhile.added or meanwhile.revised or meanwhile.forgotten):
            break
        note("The memories have changed since that was shown.")
    done = await client.call(Verbs.rollback, request)
    if done.seq > done.undo_seq:
        tell_undo(arguments, done.undo_seq)
    return done


async def _previewed(client: Client, request: Rollback) -> RolledBack:
    preview = await client.call(Verbs.rollback, structs.replace(request, dry_run=True))
    since = await client.diff(_SHOWN, since_seq=preview.to_seq, at=to_datetime(now()))
    for memory in since.forgotten:
        note(f"restore  {memory.memory_id}  {memory.content[:100]}")
    for revised in since.revised:
        change = f"{revised.content[:60]} → {revised.before.content[:60]}"
        same = revised.content == revised.before.content
        note(f"revert   {revised.memory_id}  {revised.content[:100] if same else change}")
    for memory in since.added:
        note(f"remove   {memory.memory_id}  {memory.content[:100]}")
    if since.cursor:
        note(f"... and more, which `reverie diff --since-seq {preview.to_seq}` lists")
    note(
        f"A rollback to log position {preview.to_seq} restores {preview.restored:,}, reverts "
        f"{preview.reverted:,} and removes {preview.removed:,} of the memories of "
        f"{client.user or client.agent_id}. Those reverted include any whose successor changes. "
        "Identity, trust and dreams go back too."
    )
    return preview


def _confirm() -> None:
    print("Roll back? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise Rejected("nothing was changed. Answer y, or give --yes")
