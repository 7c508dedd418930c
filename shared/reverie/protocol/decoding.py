"""JSON from any client to a typed value, with null and "" read as an absent field.

A struct lists in `NEVER_EMPTY` the fields in which "" is more likely a mistake. With a method
`adapted`, it takes other shapes too.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from reverie.protocol.errors import InvalidInput

T = TypeVar("T")


def decode(data: bytes, kind: type[T]) -> T:
    """The value, or `InvalidInput` that names the field at fault."""
    decoder = _decoder(kind)
    try:
        try:
            decoded: T = decoder.decode(data)
        except msgspec.ValidationError:
            return convert(msgspec.json.decode(data), kind)
    except RecursionError:
        raise InvalidInput("the JSON is nested too deeply") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise InvalidInput(f"not valid JSON: {error}") from None
    return decoded


def convert(value: object, kind: type[T]) -> T:
    """As `decode`, for JSON that is already parsed."""
    try:
        return msgspec.convert(_without_absent(value, _shape(kind)), kind)
    except msgspec.ValidationError as error:
        raise InvalidInput(str(error)[:300]) from None


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)
_shape: Callable[[Any], inspect.Type] = cache(inspect.type_info)


@cache
def _fields(kind: Any) -> dict[str, inspect.Type]:
    return {field.name: field.type for field in cast(inspect.StructType, _shape(kind)).fields}


def _without_absent(value: object, shape: inspect.Type) -> object:
    if isinstance(shape, inspect.Metadata):
        return _without_absent(value, shape.type)
    if isinstance(shape, inspect.UnionType) and isinstance(value, dict):
        structs = (one for one in shape.types if isinstance(one, inspect.StructType))
        return _without_absent(value, next(structs, shape.types[0]))
    if isinstance(shape, inspect.DictType) and isinstance(value, dict):
        return {name: _without_absent(item, shape.value_type) for name, item in value.items()}
    if isinstance(shape, inspect.ListType) and isinstance(value, list):
        return [_without_absent(item, shape.item_type) for item in value]
    if isinstance(shape, inspect.StructType) and isinstance(value, dict):
        fields = _fields(shape.cls)
        value = cast(dict[str, Any], getattr(shape.cls, "adapted", dict)(value))
        for name in getattr(shape.cls, "NEVER_EMPTY", ()):
            if value.get(name) == "":
                raise InvalidInput(f"{name} is empty; give it a value, or leave it out")
        return {
            name: _without_absent(item, fields[name]) if name in fields else item
            for name, item in value.items()
            if name not in fields or item not in (None, "")
        }
    return value
