"""`reverie token`."""

import argparse
import re

from reverie.protocol.errors import InvalidInput, NotFound
from reverie.protocol.ids import checked_agent
from reverie_engine import settings
from reverie_engine.serving.tokens import RIGHTS, Tokens
from reverie_engine.text.quoting import json_text
from reverie_services.cli.output import print_result


def create_token(arguments: argparse.Namespace) -> None:
    agents, asked = (re.findall(r"[^\s,;]+", text) for text in (arguments.agents, arguments.allow))
    for pattern in agents:
        checked_agent(re.sub(r"\*$", "_", pattern))
    rights = [right for right in RIGHTS if right in map(str.lower, asked)]
    if not agents or not rights or len(rights) != len(set(asked)):
        raise InvalidInput("name at least one agent, and allow any of read, write and erase")
    _print_token(arguments, _tokens(arguments).create(arguments.name, agents, rights))


def list_token(arguments: argparse.Namespace) -> None:
    grants = _tokens(arguments).grants()
    listed = [{"name": one.name, "agents": one.agents, "rights": one.rights} for one in grants]
    rows = [(grant.name, ",".join(grant.rights), ",".join(grant.agents)) for grant in grants]
    print_result(arguments, {"tokens": listed}, ("name", "may", "agents"), rows)


def revoke_token(arguments: argparse.Namespace) -> None:
    _tokens(arguments).revoke(arguments.name)


def show_token(arguments: argparse.Namespace) -> None:
    path = _tokens(arguments).first_token
    token = path.read_text() if path.exists() else settings.http_token()
    if token is None:
        raise NotFound(
            f"no gateway keeps a token in {path.parent}. If its data is elsewhere, give --data-dir "
            "(with Compose, run this after `docker compose exec gateway`). Otherwise "
            "`reverie token create NAME` makes one"
        )
    _print_token(arguments, token)


def _tokens(arguments: argparse.Namespace) -> Tokens:
    return Tokens(settings.data_dir(arguments.data_dir))


def _print_token(arguments: argparse.Namespace, token: str) -> None:
    print(json_text({"token": token}) if arguments.json else token)
