"""The commands that connect other programs: `mcp`, `token` and `auth`."""

import argparse

from reverie_services.cli.options import Commands, add_agent, add_command, add_group, deferred


def register(commands: Commands) -> None:
    summary = "Serve an agent's memory to an MCP client over standard input and output"
    mcp = add_command(commands, "mcp", summary, deferred("mcp_stdio", "run"), prints=False)
    add_agent(mcp)
    mcp.add_argument("--print-config", action="store_true", help="print the client's settings")
    mcp.add_argument("--data-dir", metavar="D", help="of the local instance, if no URL is given")

    group = add_group(commands, "token", "Manage the tokens of the HTTP gateway")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        parser = add_command(group, name, summary, deferred("tokens", f"{name}_token"))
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
    auth = add_command(commands, "auth", summary, deferred("auth", "run"))
    auth.add_argument("--agent", action="append", default=[], help="give this agent a user")
    auth.add_argument("--user", action="append", default=[], help="the same, by any other name")
    auth.add_argument("--out", metavar="FILE", default="auth.conf", help="default: auth.conf")
