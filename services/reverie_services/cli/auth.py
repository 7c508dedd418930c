"""`reverie auth`: a NATS configuration in which each agent can reach only what is its own.

Each caller gets an account, not just a user. Subject permissions would not do: whoever may publish
can name any subject for the reply, and have the server or a service publish there for them. Across
accounts, a reply can only land in the caller's own.
"""

import argparse
import secrets
from pathlib import Path

import msgspec

from reverie.protocol import subjects
from reverie.protocol.decoding import decode
from reverie.protocol.ids import agent_for
from reverie_engine.files import whole_file
from reverie_services.cli.output import note, print_result

SERVICES, APPLICATION = "services", "application"
_HOME = "REVERIE"
_APPLICATION_ADMIN = ("agents", "all_rejected", "substrate", "substrate_timeline", "status.*")


def configuration(passwords: dict[str, str]) -> str:
    """For users named `services`, `application` and `agent-<id>`."""
    mappings = {subjects.KANNAKA_ORDER: subjects.KANNAKA_ORDER_MAPPED}
    everything = _reachable("*") + [subjects.admin(verb) for verb in _APPLICATION_ADMIN]
    accounts: dict[str, object] = {
        _HOME: {
            "jetstream": "enabled",
            "users": [{"user": SERVICES, "password": passwords[SERVICES]}],
            "exports": [{"service": subject} for subject in everything],
            "mappings": mappings,
        }
    }
    # Only the replay service may say that messages were erased, and what stands in for them.
    denied = [subjects.memory_event("*", kind) for kind in ("erased", "stand_in")]
    permissions = {"publish": {"deny": denied}}
    for user, password in passwords.items():
        if user != SERVICES:
            own = everything if user == APPLICATION else _reachable(user.removeprefix("agent-"))
            accounts[user] = {
                "users": [{"user": user, "password": password, "permissions": permissions}],
                "imports": [{"service": {"account": _HOME, "subject": subject}} for subject in own],
                "mappings": mappings,
            }
    body = msgspec.json.format(msgspec.json.encode(accounts)).decode()
    return f"# Written by `reverie auth`.\njetstream: enabled\naccounts: {body}\n"


def _reachable(agent: str) -> list[str]:
    absorb = subjects.substrate_event("absorb")
    return [subjects.api(agent, "*"), subjects.memory_event(agent, "*"), absorb]


def run(arguments: argparse.Namespace) -> None:
    """Run again, it keeps the users and passwords that it made before."""
    kept = Path(f"{arguments.out}.json")
    passwords = decode(kept.read_bytes(), dict[str, str]) if kept.exists() else {}
    agents = [agent_for(agent, None) for agent in arguments.agent]
    agents += [agent_for(None, user) for user in arguments.user]
    for user in (SERVICES, APPLICATION, *(f"agent-{agent}" for agent in agents)):
        passwords.setdefault(user, f"p{secrets.token_hex(24)}")
    for name, data in (
        (str(kept), msgspec.json.format(msgspec.json.encode(passwords))),
        (arguments.out, configuration(passwords).encode()),
    ):
        with whole_file(name) as file:
            file.write(data)
    result = {"config": arguments.out, "passwords": passwords}
    print_result(arguments, result, ("user", "password"), passwords.items())
    if not arguments.json:
        note(
            f"Wrote {arguments.out}, and the passwords to {kept}. Connect with "
            "REVERIE_NATS_URL=nats://USER:PASSWORD@HOST. The gateway will then need a token, "
            "which `reverie token show` prints."
        )
