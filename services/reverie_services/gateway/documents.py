"""The OpenAPI document and the events' JSON Schemas, generated from the types."""

import json
import typing
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from reverie.protocol import events
from reverie.protocol.constellation import ConstellationPage
from reverie.protocol.ids import AGENT_PATTERN
from reverie.protocol.verb import AdminVerb, Failure, Verb
from reverie.protocol.verbs import READ_VERBS, VERBS
from reverie.protocol.writes import RememberMany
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
    "/api/substrate/rejected": VERBS["substrate_rejected"],
    "/api/substrate/timeline": VERBS["substrate_timeline"],
}
_JSON, _REFERENCE, _TEXT = "application/json", "#/components/schemas/{name}", {"type": "string"}
_MESSAGE = {
    "type": "object",
    "description": "A chat's message, with any fields of its provider's",
    "properties": {"role": _TEXT, "content": {"type": ["string", "array", "null"], "items": {}}},
    "required": ["role"],
    "additionalProperties": True,
}
_AGENT = {"type": "string", "pattern": f"^{AGENT_PATTERN}$"}


class Health(Struct, omit_defaults=True):
    ok: bool
    services: dict[str, bool] = {}  # only for a caller who may see them


class OpenedFile(Struct):
    id: str
    source: str


@cache
def event_schemas() -> dict[str, Any]:
    kinds = events.KINDS | {"absorb": Absorb}
    return {kind: msgspec.json.schema(event) for kind, event in kinds.items()}


@cache
def openapi() -> dict[str, Any]:
    verbs = [*AGENT_VERBS.values(), *SERVER_PATHS.values()]
    schemas = _Schemas([verb.request for verb in verbs], [verb.reply for verb in verbs])
    agent = _parameter("agent", "path", _AGENT)
    paths: dict[str, Any] = {}
    for owner, suffix in ((agent, ""), (_parameter("user", "path", _TEXT), "_by_user")):
        for name, verb in AGENT_VERBS.items():
            path = f"/api/{owner['name']}s/{{{owner['name']}}}/{name}"
            paths[path] = {"post": schemas.of_verb(verb, name + suffix, owner)}
    for name, verb in READ_VERBS.items():
        file = _parameter("id", "path", _TEXT)
        paths[f"/api/files/{{id}}/{name}"] = {
            "post": schemas.of_verb(verb, f"{name}_in_file", file)
        }
    for path, verb in SERVER_PATHS.items():
        fields = schemas.components[verb.request.__name__]["properties"]
        query = [_parameter(name, "query", own) for name, own in fields.items()]
        reply = schemas.content(verb.reply)
        paths[path] = {"get": schemas.operation(verb.name, verb.summary, reply, query)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Reverie", "version": version("reverie")},
        "paths": paths | _other_paths(schemas),
        "components": {
            "schemas": schemas.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }


class _Schemas:
    """As generators of clients need them.

    They read a field with a default as one that is always there. So no field has one, and a reply
    lists as required all the fields that it always has.
    """

    def __init__(self, requests: list[type], replies: list[type]) -> None:
        kinds = [*requests, *replies, Failure, Health, OpenedFile]
        found, self.components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
        self._references = dict(zip(kinds, found, strict=True))
        for struct in _structs_in(kinds) - _structs_in(requests):
            schema = self.components[struct.__name__]
            if not struct.__struct_config__.omit_defaults:
                schema["required"] = list(schema["properties"])
        for schema in self.components.values():
            for field in schema.get("properties", {}).values():
                if (default := field.pop("default", None)) not in (None, [], {}, ""):
                    told = [field.get("description"), f"default: {json.dumps(default)}"]
                    field["description"] = "; ".join(filter(None, told))
        memories = self.components[RememberMany.__name__]["properties"]["memories"]
        memories["items"] = {"anyOf": [memories["items"], _MESSAGE]}

    def content(self, kind: type) -> dict[str, Any]:
        return {_JSON: {"schema": self._references[kind]}}

    def of_verb(self, verb: Verb[..., Any], name: str, owner: dict[str, Any]) -> dict[str, Any]:
        operation = self.operation(name, verb.summary, self.content(verb.reply), [owner])
        return operation | _body(self.content(verb.request))

    def operation(
        self, name: str, summary: str, reply: dict[str, Any], parameters: Sequence[Any] = ()
    ) -> dict[str, Any]:
        failure = {"description": "An error, with its cause", "content": self.content(Failure)}
        responses = {"200": {"description": "The reply", "content": reply}, "default": failure}
        names = {"operationId": name, "summary": summary}
        return names | {"parameters": list(parameters), "responses": responses}


def _other_paths(schemas: _Schemas) -> dict[str, Any]:
    operation, anything = schemas.operation, {_JSON: {"schema": {"type": "object"}}}
    names = {"type": "array", "items": _TEXT}
    moment = [
        _parameter("agent", "query", _AGENT) | {"required": True},
        _parameter("to", "query", _TEXT),
        _parameter("include", "query", names),
        _parameter("include_synthetic", "query", {"type": "boolean"}),
    ]
    sky = schemas.content(ConstellationPage)
    health = operation(
        "health", "Whether memories can be read and written", schemas.content(Health)
    )
    health["responses"]["503"] = health["responses"]["200"] | {"description": "They cannot"}
    opening = operation("open_file", "Open a .hrm file", schemas.content(OpenedFile))
    binary = {"application/octet-stream": {"schema": _TEXT | {"format": "binary"}}}
    whose = [_parameter("agent", "query", _AGENT), _parameter("also", "query", names)]
    return {
        "/api/hrm/replay": {"get": operation("replay", "The constellation at a time", sky, moment)},
        "/api/files": {"post": opening | _body(binary)},
        "/healthz": {"get": health},
        "/metrics": {
            "get": operation("metrics", "For Prometheus", {"text/plain": {"schema": _TEXT}})
        },
        "/mcp": {"post": operation("mcp", "MCP's JSON-RPC", anything, whose) | _body(anything)},
        "/openapi.json": {"get": operation("openapi", "This document", anything)},
        "/schemas/events.json": {"get": operation("events", "Each event's JSON Schema", anything)},
    }


def _parameter(name: str, where: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "in": where, "required": where == "path", "schema": schema}


def _body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def _structs_in(kinds: Sequence[type]) -> set[type[Struct]]:
    """These, and the structs that they hold at any depth."""
    found, waiting = set[type[Struct]](), list[Any](kinds)
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if isinstance(kind, type) and issubclass(kind, Struct) and kind not in found:
            found.add(kind)
            waiting += (field.type for field in msgspec.structs.fields(kind))
    return found
