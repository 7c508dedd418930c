"""The routes. A verb's JSON goes to NATS and back untouched."""

import time
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reverie.client.client import Client
from reverie.protocol.admin import Agents
from reverie.protocol.decoding import convert, decode
from reverie.protocol.errors import InvalidInput, NotFound, ReverieError
from reverie.protocol.fields import fields_of
from reverie.protocol.ids import agent_for, checked_agent
from reverie.protocol.verb import Verb
from reverie_engine.log.bus import Bus
from reverie_engine.serving.mcp_tools.server import Context, tool_server
from reverie_engine.text import spellings
from reverie_services.gateway import documents, failures, files
from reverie_services.gateway.guard import Guard, read_body
from reverie_services.gateway.metrics import Metrics, statuses

_JSON = "application/json"
_PAGE = Path(__file__).parent / "page"
_POLICY = b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


# What it takes to change each. To share is to let another read, so it takes that right too.
_SETTINGS = {"retention": ["erase"], "share": ["write", "read"]}


def _rights_for_setting(verb: Verb[..., Any], body: bytes) -> list[str]:
    if verb.name not in _SETTINGS:
        return []
    fields = msgspec.structs.asdict(decode(body or b"{}", verb.request))
    changes = any(value is not None for name, value in fields.items() if name != "event_id")
    return _SETTINGS[verb.name] if changes else ["read"]


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type=_JSON)


class Gateway:
    def __init__(self, bus: Bus, guard: Guard) -> None:
        self._bus, self._guard = bus, guard
        self._files, self._metrics = files.Files(), Metrics()
        tools = tool_server(
            self._mcp_client, lambda context: bool(_agent_in_url(context)), _also_in_url
        )
        tools.middleware.append(failures.mcp_middleware)
        self._mcp = StreamableHTTPSessionManager(
            tools, json_response=True, stateless=True, max_request_body_size=bus.max_payload
        )
        self._app: ASGIApp = Starlette(
            routes=[
                Route("/api/agents/{agent}/{verb}", self._agent_verb, methods=["POST"]),
                Route("/api/users/{user:path}/{verb}", self._agent_verb, methods=["POST"]),
                *(Route(path, self._server_verb) for path in documents.SERVER_PATHS),
                Route("/api/hrm/replay", self._replay),
                Route("/api/files", self._open_file, methods=["POST"]),
                Route("/api/files/{id}/{verb}", self._file_verb, methods=["POST"]),
                Route("/openapi.json", lambda _: _json(documents.openapi())),
                Route("/schemas/events.json", lambda _: _json(documents.event_schemas())),
                Route("/healthz", self._health),
                Route("/metrics", self._prometheus),
                Route("/", lambda _: FileResponse(_PAGE / "index.html")),
                Mount("/page", StaticFiles(directory=_PAGE)),
            ],
            exception_handlers=dict.fromkeys(
                (ReverieError, HTTPException, Exception), failures.response_for
            ),
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._mcp.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        request = Request(scope)
        try:
            await self._app_for(request)(scope, receive, send_with_headers)
        except Exception as error:
            if not isinstance(error, ReverieError):
                failures.log_unexpected(error)
            if not started:  # Starlette answers an unexpected error, and then raises it again
                await failures.response_for(request, error)(scope, receive, send_with_headers)

    def _app_for(self, request: Request) -> ASGIApp:
        self._guard.check_origin(request)
        if request.scope["path"].rstrip("/") != "/mcp":
            return self._app
        self._guard.grant(request)
        return self._mcp.handle_request

    async def _agent_verb(self, request: Request) -> Response:
        started, grant = time.perf_counter(), self._guard.grant(request)
        if (verb := documents.AGENT_VERBS.get(request.path_params["verb"])) is None:
            raise NotFound(f"unknown verb; use one of {', '.join(documents.AGENT_VERBS)}")
        user = request.path_params.get("user")
        agent = agent_for(request.path_params.get("agent"), user)
        if verb.name not in _SETTINGS:
            grant.check(agent, verb.access)
        status = ReverieError.status  # stands if the error is an unexpected one
        try:
            body = await read_body(request, _JSON, self._bus.max_payload)
            for right in _rights_for_setting(verb, body):
                grant.check(agent, right)
            reply = await Client(self._bus, agent, user=user).forward(verb, body)
            status = 200
            return Response(reply, media_type=_JSON)
        except ReverieError as error:
            status = error.status
            raise
        finally:
            self._metrics.latency.labels(verb.name, status).observe(time.perf_counter() - started)

    async def _server_verb(self, request: Request) -> Response:
        grant, verb = self._guard.grant(request), documents.SERVER_PATHS[request.scope["path"]]
        if verb.reply is not Agents:
            grant.check("*", "read")
        fields: dict[str, Any] = dict(request.query_params)
        for field in (one for one in fields_of(verb.request) if one.kind in ("number", "flag")):
            if fields.get(field.name):
                fields[field.name] = spellings.BY_KIND[field.kind](fields[field.name], field.name)
        reply = await Client(self._bus, None).call(verb, convert(fields, verb.request))
        if isinstance(reply, Agents):
            covers = grant.covers if "read" in grant.rights else lambda _: False
            reply = await self._visible(reply, covers)
        return _json(reply)

    async def _visible(self, page: Agents, covers: Any) -> Agents:
        """A limited token gets its own agents in one reply, as a cursor would name another's."""
        while page.cursor and not covers("*"):
            more = await Client(self._bus, None).agents(cursor=page.cursor)
            page = Agents([], page.counts | more.counts, more.cursor, page.names | more.names)
        counts = {agent: count for agent, count in page.counts.items() if covers(agent)}
        names = {agent: name for agent, name in page.names.items() if covers(agent)}
        return Agents(list(counts), counts, page.cursor, names)

    async def _replay(self, request: Request) -> Response:
        """The constellation in one piece. Its later pages repeat the first one's view."""
        grant, query = self._guard.grant(request), request.query_params
        agent = checked_agent(query.get("agent", ""))
        grant.check(agent, "read")
        fields: dict[str, Any] = {"as_of": query.get("to"), "include": query.getlist("include")}
        fields["include_synthetic"] = query.get("include_synthetic") == "true"
        client = Client(self._bus, agent)
        sky = await client.constellation(**fields)
        while sky.cursor:
            page = await client.constellation(
                **fields, cursor=sky.cursor, as_of_seq=sky.view.seq, at=sky.view.at
            )
            sky.nodes, sky.cursor = sky.nodes + page.nodes, page.cursor
        return _json(sky)

    async def _open_file(self, request: Request) -> Response:
        self._guard.grant(request)
        body = await read_body(request, "application/octet-stream", files.MAX_BYTES)
        return _json(await self._files.open(body))

    async def _file_verb(self, request: Request) -> Response:
        self._guard.grant(request)
        body, path = await read_body(request, _JSON, self._bus.max_payload), request.path_params
        return _json(await self._files.answer(path["id"], path["verb"], body))

    async def _health(self, request: Request) -> Response:
        """Healthy while memories can be read and written, whatever else is down.

        A probe has no token, so it gets the verdict alone.
        """
        ready = {status.service: status.ready for status in await statuses(self._bus)}
        ok = ready["recall"]
        health = documents.Health(ok, ready if self._guard.admits(request) else {})
        return _json(health, 200 if ok else 503)

    async def _prometheus(self, request: Request) -> Response:
        self._guard.grant(request).check("*", "read")
        return Response(await self._metrics.text(self._bus), media_type=CONTENT_TYPE_LATEST)

    async def _mcp_client(
        self, context: Context, named: str | None, verb: Verb[..., Any]
    ) -> Client:
        agent = _agent_in_url(context) or named
        if not agent or named not in (None, agent):
            raise InvalidInput("name one agent: as the `agent` argument, or as /mcp?agent=...")
        assert context.request is not None
        self._guard.grant(context.request).check(checked_agent(agent), verb.access)
        return Client(self._bus, agent)


def _agent_in_url(context: Context) -> str | None:
    agent: str | None = context.request.query_params.get("agent") if context.request else None
    return agent


def _also_in_url(context: Context) -> list[str]:
    given = context.request.query_params.getlist("also") if context.request else []
    return [name for names in given for name in names.split(",") if name]
