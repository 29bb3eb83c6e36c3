"""Objects and lists inside a row become columns, in the same way for JSON and Parquet.

| In the row                                    | Columns                                  |
| `device: {category: mobile}`                  | `device.category`                        |
| `event_params: [{key: page, value: /a}]`      | `event_params.page`                      |
| `items: [{id: a, clicked: true}, ...]`        | the lists `items.id` and `items.clicked` |

`items` itself becomes the list of what names each object: here, its id.
"""

from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from dnrcli.datasets.tables.columns import LOG_HEADERS, NEWS_HEADERS, ColumnRules, key, keys_of

DEPTH = 3  # of objects inside a row
_PAIR_NAMES = ("key", "name")
_IDS = f"{LOG_HEADERS['news_id']} id url link src path"
_NAMES = "name title label term slug"
_TAGS = keys_of(NEWS_HEADERS["tags"])
_LISTS = _TAGS | keys_of(NEWS_HEADERS["images"], *(LOG_HEADERS[name] for name in ("candidates", "history", "label")))

Row = dict[str, Any]


def is_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def flat_row(row: Row, rules: ColumnRules, prefix: str = "", depth: int = DEPTH) -> Row:
    flat: Row = {}
    for field, value in row.items():
        name = prefix + field
        if depth and isinstance(value, dict):
            flat |= flat_row(value, rules, f"{name}.", depth - 1)
        elif not depth or not is_objects(value):
            flat[name] = value
        elif label := _pair_name(value[0]):
            pairs = {str(pair.get(label)): _typed_value(pair.get("value")) for pair in value}
            flat |= flat_row(pairs, rules, f"{name}.", depth - 1)
        elif _is_wanted(name, value[0], rules):
            fields = dict.fromkeys(inner for item in value for inner in item)
            for column, inner in _list_columns(name, fields).items():
                flat[column] = [item.get(inner) for item in value]
        else:
            flat[name] = None
    return flat


def flat_columns(table: pl.LazyFrame, rules: ColumnRules) -> dict[str, pl.Expr]:
    columns: dict[str, pl.Expr] = {}

    def add(name: str, column: pl.Expr, dtype: Any) -> None:
        if isinstance(dtype, pl.Struct):
            for field in dtype.fields:
                add(f"{name}.{field.name}", column.struct.field(field.name), field.dtype)
        elif isinstance(dtype, pl.Map):
            add(name, column.map.entries(), pl.List(pl.Struct({"key": dtype.key, "value": dtype.value})))
        elif isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
            columns.update(_columns_of_objects(table, name, column, dtype.inner, rules))
        else:
            columns[name] = column

    for place, (name, dtype) in enumerate(table.collect_schema().items()):
        add(name, pl.nth(place), dtype)
    return columns


def _columns_of_objects(
    table: pl.LazyFrame, name: str, column: pl.Expr, objects: pl.Struct, rules: ColumnRules
) -> dict[str, pl.Expr]:
    fields = objects.to_schema()
    field = pl.element().struct.field
    label = _pair_name(fields)
    if label is None:
        if not _is_wanted(name, fields, rules):
            return {name: column}
        return {outer: column.list.eval(field(inner)) for outer, inner in _list_columns(name, fields).items()}
    value = field("value")
    types = fields["value"]
    if isinstance(types, pl.Struct) and _is_typed(types.to_schema()):
        value = pl.coalesce(value.struct.field(typed).cast(pl.String) for typed in types.to_schema())
    labels = table.select(column.list.eval(field(label)).explode().drop_nulls().unique().sort()).collect().to_series()
    return {f"{name}.{text}": column.list.eval(value.filter(field(label) == text)).list.first() for text in labels}


def _pair_name(fields: Collection[str]) -> str | None:
    """The field that names the value, if these are the fields of a pair."""
    if len(fields) != 2 or "value" not in fields:
        return None
    return next((name for name in _PAIR_NAMES if name in fields), None)


def _is_typed(fields: Iterable[str]) -> bool:
    """GA4 has one field for each type, such as `string_value` and `int_value`, and fills one."""
    return all(field.lower().endswith("value") for field in fields)


def _typed_value(value: Any) -> Any:
    if isinstance(value, dict) and _is_typed(value):
        return next((inner for inner in value.values() if inner is not None), None)
    return value


def _is_wanted(name: str, fields: Iterable[str], rules: ColumnRules) -> bool:
    """Other lists are not taken apart, which would be slow."""
    if key(name) in _LISTS or rules.names(name):
        return True
    return any(rules.names(f"{name}.{field}") for field in fields)


def _list_columns(name: str, fields: Iterable[str]) -> dict[str, str]:
    """The columns of a list of objects, each with its field."""
    by_key = {key(field): field for field in fields}
    columns = {f"{name}.{field}": field for field in by_key.values()}
    naming = f"{_NAMES} {_IDS}" if key(name) in _TAGS else f"{_IDS} {_NAMES}"
    own = next((by_key[word] for word in map(key, naming.split()) if word in by_key), None)
    return columns if own is None else {name: own} | columns
