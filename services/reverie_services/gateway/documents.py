"""The OpenAPI document and the events' JSON Schemas, generated from the types."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from reverie.protocol import events
from reverie.protocol.constellation import ConstellationPage
from reverie.protocol.ids import AGENT_PATTERN
from reverie.protocol.verb import AdminVerb, Failure
from reverie.protocol.verbs import VERBS
from reverie_engine.substrate.collective import Absorb

AGENT_VERBS = {
    name: verb
    for name, verb in VERBS.items()
    if verb.access != "internal" and not isinstance(verb, AdminVerb)
}
# Verbs about the whole server, which take their fields as a query string.
SERVER_PATHS = {
    "/api/agents": VERBS["agents"],
    "/api/rejected": VERBS["all_rejected"],
    "/api/substrate": VERBS["substrate"],
    "/api/substrate/timeline": VERBS["substrate_timeline"],
}
_AGENT = {"type": "string", "pattern": f"^{AGENT_PATTERN}$"}


@cache
def event_schemas() -> dict[str, Any]:
    kinds = events.KINDS | {"absorb": Absorb}
    return {kind: msgspec.json.schema(event) for kind, event in kinds.items()}


@cache
def openapi() -> dict[str, Any]:
    verbs = [*AGENT_VERBS.values(), *SERVER_PATHS.values()]
    kinds = [Failure, *(kind for verb in verbs for kind in (verb.request, verb.reply))]
    found, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    references = dict(zip(kinds, found, strict=True))

    def body(kind: type) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": references[kind]}}}

    def operation(name: str, summary: str, reply: type, parameters: list[Any]) -> dict[str, Any]:
        failure = {"description": "An error, with its cause"} | body(Failure)
        responses = {"200": {"description": "The reply"} | body(reply), "default": failure}
        return {
            "operationId": name,
            "summary": summary,
            "parameters": parameters,
            "responses": responses,
        }

    agent = {"name": "agent", "required": True, "schema": _AGENT}
    user = {"name": "user", "required": True, "schema": {"type": "string"}}
    paths = {
        f"/api/{owner['name']}s/{{{owner['name']}}}/{name}": {
            "post": operation(name + suffix, verb.summary, verb.reply, [owner | {"in": "path"}])
            | {"requestBody": body(verb.request) | {"required": True}}
        }
        for owner, suffix in ((agent, ""), (user, "_by_user"))
        for name, verb in AGENT_VERBS.items()
    }
    for path, verb in SERVER_PATHS.items():
        fields = components[references[verb.request]["$ref"].rpartition("/")[2]]["properties"]
        query = [{"name": name, "in": "query", "schema": own} for name, own in fields.items()]
        paths[path] = {"get": operation(verb.name, verb.summary, verb.reply, query)}
    moment = [agent | {"in": "query"}, {"name": "to", "in": "query", "schema": {"type": "string"}}]
    paths["/api/hrm/replay"] = {
        "get": operation("replay", "The constellation at a time", ConstellationPage, moment)
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Reverie", "version": version("reverie")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }
