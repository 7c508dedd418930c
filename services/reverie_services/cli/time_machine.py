"""The options of the commands that work on the log itself. Their code is loaded when they run."""

import argparse

from reverie_services.cli.options import (
    Commands,
    add_agent,
    add_command,
    add_group,
    deferred,
    time_text,
)


def register(commands: Commands) -> None:
    summary = "Print an agent's accepted events as JSON Lines, for `import`"
    export = add_command(commands, "export", summary, deferred("replaying", "export"))
    add_agent(export)
    _add_salvage(export)
    for name, function, summary in (
        ("backup", "back_up", "Copy the whole server into one file, while it runs"),
        ("restore", "restore", "Fill an empty server from a backup"),
    ):
        parser = add_command(commands, name, summary, deferred("backups", function))
        parser.add_argument("file", metavar="FILE", help="or - for a pipe")
    _register_substrate(add_group(commands, "substrate", "Work with the collective state"))
    summary = "Measure how the novelty of imagined scenarios changes, on scratch agents"
    evaluations = add_group(commands, "eval", "Run a measurement against the live services")
    novelty = add_command(evaluations, "novelty", summary, deferred("evaluation", "novelty"))
    novelty.add_argument("--out", metavar="FILE", help="also write the results as JSON")


def register_events(group: Commands) -> None:
    summary = "Write an agent's HRM, now or at a past time, to a .hrm file"
    replay = add_command(group, "replay", summary, deferred("replaying", "replay"))
    add_agent(replay)
    _add_time(replay, "--to", "leave out later events")
    start = replay.add_mutually_exclusive_group()
    start.add_argument("--from-snapshot", action="store_true", help="the default, if there is one")
    start.add_argument("--from-zero", action="store_true", help="ignore snapshots")
    replay.add_argument("--out", metavar="FILE", help="default: AGENT.hrm or AGENT-TIME.hrm")
    _add_salvage(replay)

    summary = "Take a snapshot of one agent, or of every agent and the substrate"
    snapshot = add_command(group, "snapshot", summary, deferred("replaying", "snapshot"))
    add_agent(snapshot, required=False)
    snapshot.add_argument("--interval", metavar="N", help="every N seconds, of what has changed")
    snapshot.add_argument("--keep", type=int, metavar="N", help="how many to keep; default 2")

    run = deferred("replaying", "list_snapshots")
    add_agent(add_command(group, "list-snapshots", "List snapshots", run), required=False)

    grep = add_command(
        group, "grep", "Search events' subjects and bodies", deferred("grep", "grep")
    )
    grep.add_argument("pattern", metavar="PATTERN", help="a regular expression")
    add_agent(grep, required=False)
    _add_time(grep, "--since", "only events stored since then")
    grep.add_argument("-i", "--ignore-case", action="store_true")
    grep.add_argument("-F", "--fixed-strings", action="store_true", help="PATTERN is plain text")


def _register_substrate(group: Commands) -> None:
    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return add_command(group, name, summary, deferred("substrate.commands", name))

    add("init", "Mark the seeding of the 96 anchors in the log")
    _add_time(add("status", "Measure the substrate"), "--at", "at a past moment")
    restore = add("restore", "Rebuild the state from its snapshots and its log")
    _add_time(restore, "--to", "leave out later absorbs")
    restore.add_argument("--out", metavar="FILE", help="also write the state as JSON")
    add_agent(add("backfill", "Absorb each of an agent's facts that is not there yet"))
    explain = add("explain", "Rank the absorbs and agents that moved the entropy most")
    _add_time(explain, "--since", "only absorbs from then on")
    explain.add_argument("--limit", type=int, default=10)


def _add_time(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, type=time_text, metavar="TIME", help=meaning)


def _add_salvage(parser: argparse.ArgumentParser) -> None:
    meaning = "read what is left of a damaged log, with any snapshot"
    parser.add_argument("--salvage", action="store_true", help=meaning)
