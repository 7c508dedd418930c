"""What a verb is: a request type, its reply type, and the method that they make on a client."""

import inspect
import typing
from collections.abc import Callable, Coroutine
from functools import cache
from types import MethodType
from typing import Any, Generic, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from msgspec import Struct

from reverie.protocol.fields import fields_of


class Request(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    def check(self) -> None:
        """Raises `InvalidInput` for what the field types cannot express."""


P = ParamSpec("P")
R = TypeVar("R", bound=Struct)

Access = Literal["read", "write", "erase", "internal"]


class _Awaiting(Protocol):
    async def call(self, verb: "Verb[..., R]", request: Struct) -> R: ...


class _Blocking(Protocol):
    def call(self, verb: "Verb[..., R]", request: Struct) -> R: ...


class Verb(Generic[P, R]):
    """A request type and its reply type. On a client, it is a method with the request's fields."""

    def __init__(
        self,
        request: Callable[P, Struct],
        reply: type[R],
        summary: str,
        access: Access = "read",
        service: str = "recall",
    ) -> None:
        self.request = cast(type[Struct], request)
        self.reply = reply
        self.summary = self.__doc__ = summary
        self.access = access
        self.service = service

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, client: None, owner: type) -> "Verb[P, R]": ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: _Blocking, owner: type) -> Callable[P, R]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        """In the table, the verb itself; on a class that can `call` it, a method."""
        if not hasattr(owner, "call"):
            return self
        method = _method(self, inspect.iscoroutinefunction(owner.call))
        return method if client is None else MethodType(method, client)


class ReadVerb(Verb[P, R]):
    """A verb that needs only an agent's HRM, so that a `.hrm` file can answer it too."""


class AdminVerb(Verb[P, R]):
    """A verb about the whole server, on `KANNAKA.admin.<verb>`."""


class ErrorBody(Struct):
    code: str
    message: str


class Failure(Struct):
    error: ErrorBody


@cache
def _method(verb: Verb[..., Any], awaited: bool) -> Callable[..., Any]:
    """A function with the request's signature and a docstring, for `help` and for editors."""

    def blocking(self: Any, /, *values: Any, **fields: Any) -> Any:
        return self.call(verb, verb.request(*values, **fields))

    async def asynchronous(self: Any, /, *values: Any, **fields: Any) -> Any:
        return await blocking(self, *values, **fields)

    method: Any = asynchronous if awaited else blocking
    types = typing.get_type_hints(verb.request)
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    for name, parameter in inspect.signature(verb.request).parameters.items():
        parameters.append(parameter.replace(annotation=types[name]))
    method.__signature__ = inspect.Signature(parameters, return_annotation=verb.reply)
    method.__name__ = method.__qualname__ = verb.name
    lines = [f"{verb.summary}.", "", "Args:"]
    lines += [f"    {field.name}: {field.description}" for field in fields_of(verb.request)]
    lines += ["", f"Returns:\n    {verb.reply.__name__}: {', '.join(verb.reply.__struct_fields__)}"]
    method.__doc__ = "\n".join(line for line in lines if not line.endswith(": "))
    return cast(Callable[..., Any], method)
