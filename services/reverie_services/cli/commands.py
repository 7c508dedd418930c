"""The commands that are not verbs, with their options. Each one's code is loaded when it runs."""

import argparse

from reverie.protocol.ids import checked_agent
from reverie_services import SERVICES
from reverie_services.cli.options import Commands, add_agent, add_command, add_group, time_text


def add_running(commands: Commands) -> None:
    summary = "Run a local NATS and every service; with --nats-url, only the services"
    up = add_command(commands, "up", summary, "local.commands.up", prints=False)
    up.add_argument("--port", type=int, help="for NATS; default 4222")
    up.add_argument("--http-port", type=int, help="default: REVERIE_HTTP_PORT, else 8420")
    up.add_argument("--detach", action="store_true", help="return once ready, and keep running")
    # What --detach starts: the output goes to reverie.log.
    up.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)
    summary = "Stop what `up` started"
    down = add_command(commands, "down", summary, "local.commands.down", prints=False)
    for parser in (up, down):
        parser.add_argument(
            "--data-dir", metavar="D", help="default: REVERIE_DATA_DIR, else your data directory"
        )
    summary = "Download a nats-server for `up`, unless one is here, and print its path"
    install = "local.installing.install"
    add_command(commands, "install-nats", summary, install, prints=False)
    parser = add_command(commands, "serve", "Run one service", "serve.serve", prints=False)
    parser.add_argument("service", choices=SERVICES)
    summary = "Show NATS and each service; exit 1 if one has a problem"
    parser = add_command(commands, "status", summary, "status.run")
    parser.add_argument("--service", choices=SERVICES, help="ask only this one")


def add_files(commands: Commands) -> None:
    summary = "Load memories from chat exports, transcripts, notes, JSON, CSV or .hrm files"
    parser = add_command(commands, "import", summary, "importing.command.run")
    add_agent(parser, required=False)
    meaning = "a file or a folder; - or none for standard input"
    parser.add_argument("files", nargs="*", metavar="FILE", help=meaning)
    parser.add_argument(
        "--format", type=str.lower, help="such as chatgpt or text; default: a guess"
    )
    meaning = "show the format, the counts and the first rows, and store nothing"
    parser.add_argument("--dry-run", action="store_true", help=meaning)
    parser.add_argument("--sample", action="store_true", help="load six months of Ada's memories")
    parser.add_argument("--encoding", metavar="NAME", help="such as cp1252; default UTF-8")
    parser.add_argument("--date-order", choices=("dmy", "mdy"), help="how to read 01/02/2026")
    summary = "Print an agent's accepted events as JSON Lines, for `import`"
    export = add_command(commands, "export", summary, "replaying.export")
    add_agent(export)
    _add_salvage(export)
    for name, function, summary in (
        ("backup", "back_up", "Copy the whole server into one file, while it runs"),
        ("restore", "restore", "Fill an empty server from a backup"),
    ):
        parser = add_command(commands, name, summary, f"backups.{function}")
        parser.add_argument("file", metavar="FILE", help="or - for a pipe")


def add_events(commands: Commands) -> None:
    group = add_group(commands, "events", "Work with the streams and the log")
    add_command(group, "init", "Create the streams that are missing", "events.init")
    rejected = add_command(group, "rejected", "List skipped events, and why", "events.rejected")
    add_agent(rejected, required=False)
    summary = "Write an agent's HRM, now or at a past time, to a .hrm file"
    replay = add_command(group, "replay", summary, "replaying.replay")
    add_agent(replay)
    _add_time(replay, "--to", "leave out later events")
    start = replay.add_mutually_exclusive_group()
    start.add_argument("--from-snapshot", action="store_true", help="the default, if there is one")
    start.add_argument("--from-zero", action="store_true", help="ignore snapshots")
    replay.add_argument("--out", metavar="FILE", help="default: AGENT.hrm or AGENT-TIME.hrm")
    _add_salvage(replay)

    summary = "Take a snapshot of one agent, or of every agent and the substrate"
    snapshot = add_command(group, "snapshot", summary, "replaying.snapshot")
    add_agent(snapshot, required=False)
    snapshot.add_argument("--interval", metavar="N", help="every N seconds, of what has changed")
    snapshot.add_argument("--keep", type=int, metavar="N", help="how many to keep; default 2")

    run = "replaying.list_snapshots"
    add_agent(add_command(group, "list-snapshots", "List snapshots", run), required=False)

    grep = add_command(group, "grep", "Search events' subjects and bodies", "grep.grep")
    grep.add_argument("pattern", metavar="PATTERN", help="a regular expression")
    add_agent(grep, required=False)
    _add_time(grep, "--since", "only events stored since then")
    grep.add_argument("-i", "--ignore-case", action="store_true")
    grep.add_argument("-F", "--fixed-strings", action="store_true", help="PATTERN is plain text")
    summary = "Go on with what is left of a damaged log"
    add_command(group, "accept-loss", summary, "events.accept_loss")


def add_substrate(commands: Commands) -> None:
    group = add_group(commands, "substrate", "Work with the collective state")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return add_command(group, name, summary, f"substrate.commands.{name}")

    add("init", "Mark the seeding of the 96 anchors in the log")
    _add_time(add("status", "Measure the substrate"), "--at", "at a past moment")
    restore = add("restore", "Rebuild the state from its snapshots and its log")
    _add_time(restore, "--to", "leave out later absorbs")
    restore.add_argument("--out", metavar="FILE", help="also write the state as JSON")
    add_agent(add("backfill", "Absorb each of an agent's facts that is not there yet"))
    explain = add("explain", "Rank the absorbs and agents that moved the entropy most")
    _add_time(explain, "--since", "only absorbs from then on")
    explain.add_argument("--limit", type=int, default=10)


def add_evaluations(commands: Commands) -> None:
    summary = "Measure how the novelty of imagined scenarios changes, on scratch agents"
    evaluations = add_group(commands, "eval", "Run a measurement against the live services")
    novelty = add_command(evaluations, "novelty", summary, "evaluation.novelty")
    novelty.add_argument("--out", metavar="FILE", help="also write the results as JSON")


def add_integrations(commands: Commands) -> None:
    summary = "Serve an agent's memory to an MCP client over standard input and output"
    _add_launched(commands, "mcp", summary, "mcp_stdio.run")
    summary = "Give Claude Code memory: as its hook, add a pack to each prompt and store each turn"
    hook = _add_launched(commands, "hook", summary, "hook.run")
    hook.add_argument("--max-tokens", type=int, default=600, help="of a pack; default 600")
    hook.add_argument("--timeout", type=float, metavar="S", help="seconds to wait for a pack")

    group = add_group(commands, "token", "Manage the tokens of the HTTP gateway")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        parser = add_command(group, name, summary, f"tokens.{name}_token")
        parser.add_argument("--data-dir", metavar="D", help="the gateway's")
        return parser

    create = add("create", "Make a token, and print it this once")
    create.add_argument("name")
    create.add_argument("--agents", default="*", help="ids or prefixes, such as ada,team-*")
    create.add_argument("--allow", default="read,write", help="any of read,write,erase")
    add("list", "List the tokens, and what each may do")
    add("revoke", "Make a token useless").add_argument("name")
    add("show", "Print the token that the gateway made when it first started")

    summary = "Write a NATS configuration with users for the services, an application and agents"
    auth = add_command(commands, "auth", summary, "auth.run")
    auth.add_argument("--agent", action="append", default=[], help="give this agent a user")
    auth.add_argument("--user", action="append", default=[], help="the same, by any other name")
    auth.add_argument("--out", metavar="FILE", default="auth.conf", help="default: auth.conf")


def _add_launched(commands: Commands, name: str, summary: str, run: str) -> argparse.ArgumentParser:
    """A command that another program starts."""
    parser = add_command(commands, name, summary, run, prints=False)
    add_agent(parser)
    parser.add_argument(
        "--also",
        action="extend",
        type=lambda names: [checked_agent(name) for name in names.split(",")],
        default=[],
        help="agents that share with this one, to search too",
    )
    parser.add_argument("--print-config", action="store_true", help="print that program's settings")
    parser.add_argument("--data-dir", metavar="D", help="of the local instance, if no URL is given")
    parser.add_argument("--secrets", metavar="FILE", help="as --print-config wrote it")
    return parser


def _add_time(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, type=time_text, metavar="TIME", help=meaning)


def _add_salvage(parser: argparse.ArgumentParser) -> None:
    meaning = "read what is left of a damaged log, with any snapshot"
    parser.add_argument("--salvage", action="store_true", help=meaning)
