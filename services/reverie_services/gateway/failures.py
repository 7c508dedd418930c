"""How a failure reaches the caller and the log.

An unexpected exception's message might quote a memory, so it goes to neither.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
import structlog
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.jsonrpc_dispatcher import handler_exception_to_error_data
from starlette.exceptions import HTTPException
from starlette.responses import Response

from reverie.protocol.errors import ReverieError, Unauthorized, whereabouts
from reverie.protocol.verb import ErrorBody, Failure
from reverie_engine.serving.mcp_tools.server import Context

_INTERNAL = ErrorBody(ReverieError.code, "internal error; see the gateway's log")

log = structlog.get_logger()


def response_for(_: object, error: Exception) -> Response:
    """The JSON error for any exception, as a Starlette handler."""
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "invalid_request"
        body, status = ErrorBody(code, error.detail), error.status_code
        headers.update(error.headers or {})
    elif isinstance(error, ReverieError):
        body, status = ErrorBody(error.code, str(error)), error.status
    else:
        body, status = _INTERNAL, ReverieError.status
    if isinstance(error, Unauthorized):
        headers["www-authenticate"] = "Bearer"
    return Response(msgspec.json.encode(Failure(body)), status, headers, "application/json")


def log_unexpected(error: Exception) -> None:
    log.error("request failed", where=whereabouts(error))


async def mcp_middleware(ctx: Context, call_next: CallNext) -> HandlerResult:
    """Turns an unexpected exception into JSON-RPC's internal error."""
    try:
        return await call_next(ctx)
    except Exception as error:
        if handler_exception_to_error_data(error):  # the protocol has an error for it
            raise
        log_unexpected(error)
        raise MCPError(types.INTERNAL_ERROR, _INTERNAL.message, {"code": _INTERNAL.code}) from None


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A request's values would be in the arguments, or in asyncio's further lines.
        event = str(record.msg).partition("\n")[0]
        fields = {"library": record.name}
        if record.exc_info and record.exc_info[1]:
            fields["where"] = whereabouts(record.exc_info[1])
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(event, **fields)


@asynccontextmanager
async def library_logs() -> AsyncIterator[None]:
    """Meanwhile, what uvicorn, MCP and asyncio log becomes a line of our own log."""
    handler = _LibraryHandler(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
