"""What a ticket does with each field of a record. It follows from the field's type, and plain text has no policy."""

from enum import Enum, auto
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Struct
from msgspec.structs import FieldInfo, fields

from parsers.records.common import Origin
from parsers.records.sources import ROW_TABLES, Source
from parsers.records.texts import Holds


class Policy(Enum):
    KEEP = auto()  # A number, a flag or one of a fixed set of words.
    QUOTE = auto()  # An origin, which is spelled again word by word.
    RECORD = auto()
    RECORDS = auto()
    PATH = auto()  # A file's name, which is numbered.
    REBUILT = auto()  # Never copied. The ticket's own is made from what the analysis took from it.
    DROP = auto()


TABLES = dict.fromkeys(ROW_TABLES, Policy.RECORDS) | {
    "sources": Policy.RECORDS,
    "context": Policy.REBUILT,
    "problems": Policy.REBUILT,
    "samples": Policy.REBUILT,
    "saved_reports": Policy.DROP,
    "deferred_logs": Policy.DROP,
}
_OF_SOURCE = {"source": Policy.PATH, "formats": Policy.KEEP}  # Readers name the formats.


class FieldPolicy(NamedTuple):
    name: str
    policy: Policy | Holds | None  # None drops the field.
    blank: object


def _policy(hint: Any) -> Policy | Holds | None:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        found = {_policy(argument) for argument in arguments if argument is not NoneType}
        return found.pop() if len(found) == 1 else None
    if origin is Annotated:
        return next((holds for holds in arguments if isinstance(holds, Holds)), None)
    if origin is tuple:
        return Policy.RECORDS if arguments[1:] == (...,) and _policy(arguments[0]) is Policy.RECORD else None
    if origin is Literal or hint in (int, float, bool) or (isinstance(hint, type) and issubclass(hint, Enum)):
        return Policy.KEEP
    if hint is Origin:
        return Policy.QUOTE
    return Policy.RECORD if isinstance(hint, type) and issubclass(hint, Struct) else None


def _blank(field: FieldInfo) -> object:
    if field.default_factory is not NODEFAULT:
        return field.default_factory()
    return None if field.default is NODEFAULT else field.default


@cache
def policies(record: type[Struct]) -> tuple[FieldPolicy, ...]:
    hints = get_type_hints(record, include_extras=True)
    named = _OF_SOURCE if issubclass(record, Source) else {}
    return tuple(
        FieldPolicy(field.name, named.get(field.name) or _policy(hints[field.name]), _blank(field))
        for field in fields(record)
    )
