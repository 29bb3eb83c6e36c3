"""Turns the objects and lists inside a row into columns, in the same way for JSON and Parquet.

| In the row                                    | Columns                                  |
| `device: {category: mobile}`                  | `device.category`                        |
| `event_params: [{key: page, value: /a}]`      | `event_params.page`                      |
| `items: [{id: a, clicked: true}, ...]`        | the lists `items.id` and `items.clicked` |

The second kind is a list of pairs. For the third kind, the column `items` itself holds each object's id or name.
"""

from collections.abc import Collection, Iterable
from typing import Any, TypeGuard

import polars as pl
from polars.datatypes import DataTypeClass

from dnrcli.datasets.tables.columns import LOG_HEADERS, NEWS_HEADERS, ColumnRules, key, keys_of

DEPTH = 3  # the levels of objects inside a row that are flattened
_PAIR_KEY_FIELDS = ("key", "name")
# Fields that can stand for a whole object in a list, the best first. `LOG_HEADERS` and `NEWS_HEADERS` give, for each of
# our columns, the headers by which a user's file may call it, in one string with spaces between them.
_ID_FIELDS = f"{LOG_HEADERS['news_id']} id url link src path".split()
_NAME_FIELDS = ["name", "title", "label", "term", "slug"]
# The `key` of a header is its letters and digits in lower case, so that `Item ID` and `item_id` are equal.
_TAG_KEYS = keys_of(NEWS_HEADERS["tags"])
# The headers of those of our columns that hold lists.
_LIST_KEYS = _TAG_KEYS | keys_of(
    NEWS_HEADERS["images"], LOG_HEADERS["candidates"], LOG_HEADERS["history"], LOG_HEADERS["label"]
)

Row = dict[str, Any]  # a JSON object


def is_objects(value: object) -> TypeGuard[list[Row]]:
    """Whether this is a list of JSON objects, with at least one."""
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def flat_row(row: Row, rules: ColumnRules, prefix: str = "", depth: int = DEPTH) -> Row:
    """Flatten a JSON object. `prefix` is put before each column's name. `rules` has the user's options for columns."""
    flat: Row = {}
    for field, value in row.items():
        name = prefix + field
        if depth and isinstance(value, dict):
            flat |= flat_row(value, rules, f"{name}.", depth - 1)
        elif depth and is_objects(value):
            flat |= _flat_objects(name, value, rules, depth)
        else:
            flat[name] = value
    return flat


def _flat_objects(name: str, objects: list[Row], rules: ColumnRules, depth: int) -> Row:
    """The columns for the list of objects that a row has under `name`."""
    key_field = _pair_key_field(objects[0])
    if key_field:  # a list of pairs
        as_object = {str(pair.get(key_field)): _plain_value(pair.get("value")) for pair in objects}
        return flat_row(as_object, rules, f"{name}.", depth - 1)
    if not _is_wanted(name, objects[0], rules):
        return {name: None}  # the name stays, so that the user is told that this column was not read
    fields = dict.fromkeys(field for item in objects for field in item)  # an ordered set
    columns: Row = {}
    for column, field in _field_by_column(name, fields).items():
        columns[column] = [item.get(field) for item in objects]
    return columns


def flat_columns(table: pl.LazyFrame, rules: ColumnRules) -> dict[str, pl.Expr]:
    """Flatten a Parquet table: an expression for each flat column, by its name."""
    columns: dict[str, pl.Expr] = {}

    def add(name: str, column: pl.Expr, dtype: pl.DataType | DataTypeClass) -> None:
        if isinstance(dtype, pl.Struct):
            for field in dtype.fields:
                add(f"{name}.{field.name}", column.struct.field(field.name), field.dtype)
        elif isinstance(dtype, pl.Map):  # read as a list of pairs
            add(name, column.map.entries(), pl.List(pl.Struct({"key": dtype.key, "value": dtype.value})))
        elif isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
            columns.update(_columns_of_objects(table, name, column, dtype.inner, rules))
        else:
            columns[name] = column

    for place, (name, dtype) in enumerate(table.collect_schema().items()):
        add(name, pl.nth(place), dtype)  # by position, because `pl.col` would read a name such as "*" as a pattern
    return columns


def _columns_of_objects(
    table: pl.LazyFrame, name: str, column: pl.Expr, object_type: pl.Struct, rules: ColumnRules
) -> dict[str, pl.Expr]:
    """The flat columns for a Parquet column that holds lists of objects. `_flat_objects` does the same for JSON."""
    field_types = object_type.to_schema()
    field_of = pl.element().struct.field  # inside `list.eval`, `field_of("id")` is the field `id` of each object
    key_field = _pair_key_field(field_types)
    if key_field is None:
        if not _is_wanted(name, field_types, rules):
            return {name: column}
        fields = _field_by_column(name, field_types)
        return {column_name: column.list.eval(field_of(field)) for column_name, field in fields.items()}

    # The objects are pairs. Each key that occurs in any row becomes a column.
    pair_key = field_of(key_field)
    pair_value = field_of("value")
    value_type = field_types["value"]
    if isinstance(value_type, pl.Struct) and _has_one_field_per_type(value_type.to_schema()):
        fields_as_text = [pair_value.struct.field(field).cast(pl.String) for field in value_type.to_schema()]
        pair_value = pl.coalesce(fields_as_text)  # the one that is filled
    distinct_keys = column.list.eval(pair_key).explode().drop_nulls().unique().sort()
    columns = {}
    for one_key in table.select(distinct_keys).collect().to_series():
        values_of_key = column.list.eval(pair_value.filter(pair_key == one_key))
        columns[f"{name}.{one_key}"] = values_of_key.list.first()
    return columns


def _pair_key_field(fields: Collection[str]) -> str | None:
    """`key` or `name`, if an object has only that field and `value`. Otherwise None."""
    if len(fields) != 2 or "value" not in fields:
        return None
    return next((field for field in _PAIR_KEY_FIELDS if field in fields), None)


def _has_one_field_per_type(fields: Iterable[str]) -> bool:
    """Google Analytics 4 stores a value as an object with `string_value`, `int_value` and so on. One is filled."""
    return all(field.lower().endswith("value") for field in fields)


def _plain_value(value: object) -> object:
    """The filled field of an object that has one field per type. Any other value is unchanged."""
    if isinstance(value, dict) and _has_one_field_per_type(value):
        return next((inner for inner in value.values() if inner is not None), None)
    return value


def _is_wanted(name: str, fields: Iterable[str], rules: ColumnRules) -> bool:
    """Whether we may need the list of objects called `name`. Flattening is slow, so other lists are left alone."""
    if key(name) in _LIST_KEYS or rules.is_in_options(name):
        return True
    return any(rules.is_in_options(f"{name}.{field}") for field in fields)


def _field_by_column(name: str, fields: Iterable[str]) -> dict[str, str]:
    """The columns that a list of objects becomes, as in `{"items": "id", "items.id": "id", "items.rank": "rank"}`."""
    field_by_key = {key(field): field for field in fields}  # of two spellings of one field, the last is kept
    columns = {f"{name}.{field}": field for field in field_by_key.values()}
    # A tag is best known by its name, and anything else by its id.
    holds_tags = key(name) in _TAG_KEYS
    preferred = [*_NAME_FIELDS, *_ID_FIELDS] if holds_tags else [*_ID_FIELDS, *_NAME_FIELDS]
    for field in preferred:
        if key(field) in field_by_key:
            main_field = field_by_key[key(field)]  # as the file spells it
            return {name: main_field} | columns
    return columns
