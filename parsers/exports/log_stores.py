"""Find the rows in a log store's JSON, wherever they lie, and the signs that some are missing."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from parsers.exports.store_events import as_object
from parsers.logs.structured import has_node_envelope, record_entry, time_of
from parsers.patterns import regex
from parsers.values.fields import AROUND, Fields, Record, Role, opened

# The default or largest number of rows of Loki, CloudWatch, Google, Elasticsearch, Datadog, Splunk and Azure.
ROW_LIMITS = frozenset({30, 100, 1000, 5000, 10_000, 30_000, 50_000, 100_000, 500_000})
_SAMPLED_ROWS = 20
_MOST_CELLS = 40
_MOST_COPIES = 2  # A row may hold itself again, as shipped and as parsed.
_DEPTH = 10
_COLUMN_LISTS = ("columns", "fields", "schema", "header", "headers", "meta", "columnNames")
_MAY_MISS = "so incidents may be missing"

# An answer's own fields, as `.path=value` in lower case and without underscores.
_UNFINISHED = regex(
    r"\.(?:(?:status|state)=(?:running|scheduled|timeout|cancelled|failed|partial\w*)|(?:job)?complete=false"
    r"|(?:timedout|terminatedearly|isrunning|preview|\w*(?:partial|truncated|incomplete)\w*)=true"
    r"|shards\.failed=[1-9]\d*|(?:error|errors|warnings)(?:\.\w+)*=(?!false$|0$).+)$"
)
_NEXT_PAGE = regex(
    r"\.(?:(?:next(?:page|token|pagetoken|cursor|link|url)?|page\.after|continuationtoken)=(?!false$)|(?:has)?more=true)"
)
_MATCHED = regex(
    r"(?:^|\.hits|\.meta|\.statistics)\.(?:total(?:\.value|count|results|hits|rows)?|recordsmatched)=(\d{1,15})(?:\.0)?$"
)


class Table(Struct, frozen=True):
    pointer: str  # Of the list.
    rows: Iterable[Record]


class Slice(Struct, frozen=True):
    """Where a part of a long document starts: its list, and the index of its first item there."""

    pointer: str = ""
    first: int = 0

    def first_of(self, pointer: str) -> int:
        return self.first if pointer == self.pointer else 0


def short_of(rows: int, matched: int | None) -> str | None:
    if matched is not None and matched > rows:
        return f"is a partial export, with {rows:,} of the {matched:,} rows that its query matched, {_MAY_MISS}"
    if matched is None and rows in ROW_LIMITS:
        return f"may be a partial export: it holds exactly {rows:,} rows, a log store's row limit, {_MAY_MISS}"
    return None


def _statements(answer: Any, path: str = "") -> Iterator[str]:
    """Yield each plain field outside the rows."""
    if isinstance(answer, dict):
        for key, value in answer.items() if path.count(".") < 4 else ():
            yield from _statements(value, f"{path}.{key.lower().replace('_', '')}")
    elif answer not in (None, "", []) and (not isinstance(answer, list) or path.endswith((".errors", ".warnings"))):
        yield f"{path}={str(answer)[:60].lower()}"


def unfinished(answer: Any) -> str | None:
    """Say so where an answer states that its query failed or had not ended."""
    if sign := next(filter(_UNFINISHED.search, _statements(answer)), None):
        return f"is a partial export, from a query that failed or had not finished ({sign[1:]}), {_MAY_MISS}"
    return None


def cut_short(last_answer: Any, rows: int) -> str | None:
    """Say so where the last page of an export shows that there are more rows."""
    statements = list(_statements(last_answer))
    if any(map(_NEXT_PAGE.search, statements)):
        return f"is a partial export, which points to a next page, {_MAY_MISS}"
    matched = next((int(found[1]) for found in map(_MATCHED.search, statements) if found), None)
    if ".hits.total.relation=gte" in statements and matched is not None and matched >= rows:
        return f"is a partial export, with {rows:,} of at least {matched:,} rows that its query matched, {_MAY_MISS}"
    return short_of(rows, matched)


def _as_record(item: Any, names: list[str]) -> Record:
    if isinstance(item, dict | list) and isinstance(cells := opened(item), dict):
        return cells
    if isinstance(item, list) or (isinstance(item, dict) and isinstance(cells, list)):
        cells = cells if isinstance(cells, list) else [cells]
        return dict(zip(names if len(names) == len(cells) else map(str, range(len(cells))), cells, strict=True))
    return item if isinstance(item, dict) else {"line": item}


def is_row(record: Record, *, is_nested: bool = True) -> bool:
    """Tell a store's row. Deep in a document, a message alone is not enough: it needs a time or a log's header."""
    if entry := record_entry(record):
        return not is_nested or bool(entry.stamp or entry.inner or entry.uptime_us is not None)
    tree = as_object(record)
    return tree is not None and any(key in tree for key in ("involvedObject", "regarding", "auditID", "protoPayload"))


def _column_names(value: Record) -> list[str] | None:
    for key in _COLUMN_LISTS:
        columns = value.get(key)
        if isinstance(columns, dict):
            columns = columns.get("fields")
        if isinstance(columns, list) and columns:
            names = [
                (column.get("name") or column.get("text") or column.get("ColumnName"))
                if isinstance(column, dict)
                else column
                for column in columns
            ]
            if all(isinstance(name, str) for name in names):
                return [str(name) for name in names]
    return None


def _are_columns(lists: list[Any]) -> bool:
    return len(lists) > 1 and all(isinstance(column, list) and len(column) == len(lists[0]) for column in lists)


class _Place(NamedTuple):
    pointer: str
    around: Record  # What the enclosing streams and batches say of their rows.
    names: list[str]
    is_in_a_row: bool  # A list of texts is then one of the row's fields, such as its tags.

    def inside(self, key: object) -> _Place:
        return self._replace(pointer=f"{self.pointer}/{key}")

    def table(self, items: Iterable[Any]) -> Table:
        rows = (_as_record(item, self.names) for item in items)
        return Table(self.pointer, ({**row, AROUND: self.around} for row in rows) if self.around else rows)

    def holds_rows(self, items: list[Any]) -> bool:
        if self.is_in_a_row and isinstance(items[0], str):
            return False
        sample = islice(self.table(items).rows, _SAMPLED_ROWS)
        return any(is_row(row, is_nested=bool(self.pointer) or "line" in row) for row in sample)


def _is_whole_row(item: Any, names: list[str]) -> bool:
    """Tell a row with a time and a message of its own, whose lists are its fields, from a batch."""
    fields = Fields(_as_record(item, names))
    return bool(time_of(fields)) and (Role.MESSAGE in fields or isinstance(item, list))


def _tables_in_list(items: list[Any], place: _Place, part: Slice) -> list[Table]:
    if len(items) == len(place.names) and _are_columns(items) and len(items[0]) != len(items):
        items = [list(cells) for cells in zip(*items, strict=True)]  # Grafana's frames hold a list for each column.
    first = part.first_of(place.pointer)
    holds_lists = (_tables(item, place.inside(0), part) for item in items[:3] if not _is_whole_row(item, place.names))
    if any(holds_lists) or not place.holds_rows(items):
        return [table for at, item in enumerate(items, first) for table in _tables(item, place.inside(at), part)]
    return [place.table(items)]


def _tables(value: Any, place: _Place, part: Slice) -> list[Table]:
    if not value or not isinstance(value, dict | list) or place.pointer.count("/") > _DEPTH:
        return []
    if isinstance(value, list):
        if not isinstance(pairs := opened(value), dict) or len(value) == 1:
            return _tables_in_list(value, place, part)
        value = pairs
    if "reason" in value or "apiVersion" in value:
        return []
    children = {key: item for key, item in value.items() if item and isinstance(item, dict | list)}
    if not children:
        return []
    lists = {key: child for key, child in children.items() if isinstance(child, list) and len(child) > 1}
    if _are_columns(list(lists.values())) and not any(isinstance(column[0], list) for column in lists.values()):
        columns = place._replace(names=list(lists))
        rows = [list(cells) for cells in zip(*lists.values(), strict=True)]
        if len(lists) == len(value) and columns.holds_rows(rows):
            return [columns.table(rows)]
    inner = place._replace(around=place.around | Fields(value).labels(), names=_column_names(value) or place.names)
    return [table for key, child in children.items() for table in _tables(child, inner.inside(key), part)]


def tables_in(value: Any, part: Slice | None = None) -> list[Table]:
    """Return the lists of rows in a document."""
    return _tables(value, _Place("", {}, [], isinstance(value, dict) and _is_whole_row(value, [])), part or Slice())


def single_rows(value: Any) -> list[Record]:
    """Return a document that is one row, or the rows that it holds under their ids."""
    if isinstance(value, list):
        is_one = 1 < len(value) < _MOST_CELLS and not isinstance(value[0], dict | list)
        is_one = is_one and _is_whole_row(value, []) and is_row(_as_record(value, []))
        return [_as_record(value, [])] if is_one else []
    if not isinstance(value, dict) or not is_row(value):
        return []
    if (
        len(rows := [item for item in value.values() if isinstance(item, dict) and _is_whole_row(item, [])])
        > _MOST_COPIES
    ):
        return rows
    return [value] if len(Fields(value).ranked(Role.MESSAGE)) <= _MOST_CELLS else []


def _leaves(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    pairs = value.items() if isinstance(value, dict) else (("", item) for item in value)
    for key, item in pairs:
        yield key, item
        if isinstance(item, dict | list) and depth < 2 * _DEPTH:
            yield from _leaves(item, depth + 1)


def loose_lines(value: Any) -> list[Record]:
    """Return the texts of a document in no known shape, if some are a node's log lines and it is no object's part."""
    leaves = list(_leaves(value)) if isinstance(value, dict | list) else []
    keys = Fields(dict.fromkeys((key for key, _ in leaves), "?"))
    texts = [leaf for _, leaf in leaves if isinstance(leaf, str) and " " in leaf]
    if Role.OBJECT in keys or Role.REASON in keys or not any(map(has_node_envelope, texts)):
        return []
    return [{"line": line} for text in texts for line in text.splitlines()]
