"""What a struct's fields are, for whatever documents them or reads them from text."""

from typing import Literal

from msgspec import Struct, inspect

Kind = Literal["time", "embedding", "flag", "number", "names", "json", "choice", "text"]

_TIMES = {"ts", "occurred_at", "expires_at", "since", "until", "as_of", "known_at", "at", "clock"}
_TIMES |= {"to", "was_ts"}


class Field(Struct):
    name: str
    kind: Kind
    description: str
    choices: tuple[object, ...]
    required: bool


def fields_of(struct: type[Struct]) -> list[Field]:
    shape = inspect.type_info(struct)
    assert isinstance(shape, inspect.StructType)
    return [_field(field.name, field.type, field.required) for field in shape.fields]


def _field(name: str, shape: inspect.Type, required: bool) -> Field:
    """Of a union, the first type counts."""
    description = ""
    while isinstance(shape, inspect.Metadata | inspect.UnionType):
        if isinstance(shape, inspect.Metadata):
            description = (shape.extra_json_schema or {}).get("description", description)
            shape = shape.type
        else:
            shape = shape.types[0]
    kind = "time" if name in _TIMES else "embedding" if name == "embedding" else _kind(shape)
    return Field(name, kind, description, getattr(shape, "values", ()), required)


def _kind(shape: inspect.Type) -> Kind:
    match shape:
        case inspect.BoolType():
            return "flag"
        case inspect.IntType() | inspect.FloatType():
            return "number"
        case inspect.ListType(item_type=inspect.StrType()):
            return "names"
        case inspect.ListType() | inspect.DictType() | inspect.StructType():
            return "json"
        case _:
            return "choice" if isinstance(shape, inspect.LiteralType) else "text"
