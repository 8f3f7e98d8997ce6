"""The schema that a reply should fit: what is sent for it, and the value of a reply that does fit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import orjson
from pydantic import BaseModel, PydanticUserError

from ...schemas.errors import InputError
from ...schemas.messages import Json
from ..log.values import read_exact, write_exact
from .loose import as_object, objects

_HOLD_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_HOLD_SCHEMAS = (
    *("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
    *("contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties"),
)


@dataclass(frozen=True)
class ReplySchema:
    json: Json
    parse: Callable[[str], Any]
    """Raises if the text does not fit."""

    def read(self, text: str) -> tuple[bool, Any]:
        """Whether the text fits, and if so its value."""
        try:
            return True, self.parse(text)
        except Exception:  # A study's own validator may raise anything, and the reply must still be logged.
            return False, None


def reply_schema(schema: Any) -> ReplySchema:
    """Given a pydantic model or a JSON Schema."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return _of_model(schema)
    if isinstance(schema, Mapping):
        return _of_json(write_exact(dict(cast("Json", schema)), name="schema"))
    raise InputError("A schema is a pydantic model (the class itself) or a JSON Schema (a dict).")


def parts_of(schema: Json) -> Iterator[Json]:
    """A schema and every schema within it. The caller may change each as it comes."""
    yield schema
    for keyword, value in list(schema.items()):
        if keyword in _HOLD_NAMED_SCHEMAS:
            value = list(as_object(value).values())
        elif keyword not in _HOLD_SCHEMAS:
            continue
        for inner in objects(value) or objects([value]):
            yield from parts_of(inner)


def closed(schema: Json) -> Json:
    """A copy that forbids further properties wherever it is silent on them, as vendors require."""
    copy = orjson.loads(orjson.dumps(schema))
    for part in parts_of(copy):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return copy


@lru_cache(maxsize=256)
def _of_model(model: type[BaseModel]) -> ReplySchema:
    def parse(text: str) -> BaseModel:
        read_exact(text.encode())  # pydantic would accept NaN, and a key that is given twice.
        return model.model_validate_json(text)

    try:
        return ReplySchema(model.model_json_schema(), parse)
    except PydanticUserError as error:
        raise InputError(f"{model.__name__} cannot be written as a JSON Schema: {error.message}") from None


@lru_cache(maxsize=256)
def _of_json(written: bytes) -> ReplySchema:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = orjson.loads(written)
    kind: Any = validator_for(schema, default=Draft202012Validator)
    nothing_else = Registry[Any]()  # With this registry, no reference is ever fetched.
    try:
        kind.check_schema(schema)
        resolver = nothing_else.resolver_with_root(DRAFT202012.create_resource(schema))
        for part in parts_of(schema):
            resolver.lookup(part.get("$ref", "#"))
    except SchemaError as error:
        raise InputError(f"The schema is not valid JSON Schema: {error.message}") from None
    except Unresolvable as error:
        raise InputError(
            f"The schema refers to {error.ref}, which is not in it. Put that in $defs."
        ) from None
    validator = kind(schema, registry=nothing_else)

    def parse(text: str) -> Any:
        validator.validate(value := read_exact(text.encode()))
        return value

    return ReplySchema(schema, parse)
