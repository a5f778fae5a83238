"""The forms that a column's values can take, whatever the data, before and after a field's rules.

The usual type comes from trying the real decoder and rules on no rows. Only the exceptions are worked out here: NULL,
and the values that their type cannot hold (see `columns.decoding`).
"""

from dataclasses import dataclass
from datetime import UTC, tzinfo

import pyarrow as pa

from airflow_rdb2mongo.columns import encoder
from airflow_rdb2mongo.columns.cells import Cells
from airflow_rdb2mongo.columns.decoding import RAW_TYPES, decode
from airflow_rdb2mongo.columns.exact import DIGITS
from airflow_rdb2mongo.columns.fragments import BYTES as RAW_BYTES
from airflow_rdb2mongo.columns.fragments import TEXT
from airflow_rdb2mongo.columns.schema import MOMENTS, Column, Kind, Part
from airflow_rdb2mongo.jobs.schema.forms import ANY, BYTES, NOTHING, NULL, STRING, Form, array_of, of, record_of
from airflow_rdb2mongo.layout.model import Field
from airflow_rdb2mongo.mapping import model as spec
from airflow_rdb2mongo.rules.added import derive
from airflow_rdb2mongo.rules.fields import apply_rules, from_column
from airflow_rdb2mongo.sources.server_state import ServerState

_FORMS = {
    pa.int32(): of("int"),
    pa.int64(): of("long"),
    pa.uint64(): of("long", "decimal"),
    pa.float64(): of("double"),
    pa.bool_(): of("bool"),
    pa.null(): ANY,
    TEXT: STRING,
    RAW_BYTES: BYTES,
    encoder.UUID_TYPE: of("uuid"),
    encoder.OBJECT_ID_TYPE: of("objectId"),
}
_GEO_JSON = record_of(
    {
        "type": STRING,
        "coordinates": array_of(ANY) | of("absent"),
        "geometries": array_of(ANY) | of("absent"),
        "srid": of("int", "long", "absent"),
    }
)


@dataclass(frozen=True)
class Values:
    server: ServerState
    zone: tzinfo

    def of_column(self, column: Column) -> Form:
        """Without rules."""
        return self._decoded(column) | (NULL if column.nullable or self._may_be_zero(column) else NOTHING)

    def of_key(self, column: Column, converted_to: str | None = None) -> Form:
        """In an `_id`, as `decode_key` gives it."""
        if converted_to:
            rules = spec.Field(0, "_id", column.name, type=converted_to)
            [form] = self.of_fields((Field(rules, ("_id",), column),), blank=False)
            form = form.without(NULL)  # A zero date keeps its text.
        elif column.holds_micros or column.kind is Kind.SET:
            form = STRING | self._as_bytes(column)
        else:
            form = self._decoded(column) | (STRING if self._may_be_zero(column) else NOTHING)
        return form | (NULL if column.nullable else NOTHING)

    def of_fields(self, fields: tuple[Field, ...], blank: bool) -> list[Form]:
        """With `blank`, the rules may also run on a row of NULLs."""
        samples: list[tuple[Cells, Cells]] = []
        for field in fields:
            rules, column = field.rules, field.column
            if column:
                start, no_value = from_column(rules, column, _no_rows(column), self.zone), None
            else:
                start, no_value = derive(rules, {name: samples[at][1] for name, at in field.inputs}, 0, self.zone)
            samples.append((start.cells, apply_rules(rules, start, self.zone, no_value).cells))
        return [
            self._of_field(field, before.values.type, after.values.type, blank)
            for field, (before, after) in zip(fields, samples, strict=True)
        ]

    def _of_field(self, field: Field, before: pa.DataType, after: pa.DataType, blank: bool) -> Form:
        rules, column = field.rules, field.column
        if column:
            odd = NOTHING if rules.encodings else self._exceptions(column)
            is_null = blank or column.nullable or self._may_be_zero(column)
        else:
            odd, is_null = STRING if pa.types.is_decimal(before) else NOTHING, rules.merge is None
        usual = _usual(_innermost(after))
        literals = [text for text in (rules.default, *(check.default for check in rules.checks)) if text]
        if column and column.kind is Kind.GEOMETRY and not literals:
            usual = _GEO_JSON
        if after != before and rules.split is not None:  # Splitting reads a value that was kept as text.
            odd = odd.without(STRING)
        if not _lets_exceptions_pass(rules, _innermost(before), _innermost(after)):
            odd = NOTHING
        if pa.types.is_decimal(_innermost(after)) and any(len(text) > DIGITS for text in literals):
            usual |= STRING
        if pa.types.is_large_list(after):
            has_nulls = bool(column and column.kind is Kind.ARRAY)
            usual = array_of(usual | (NULL if _may_end_null(rules, has_nulls) else NOTHING))
        return usual | odd | (NULL if _may_end_null(rules, is_null) else NOTHING)

    def _decoded(self, column: Column) -> Form:
        if column.kind is Kind.GEOMETRY:
            return _GEO_JSON | self._exceptions(column)
        return _usual(decode(column, _no_rows(column), UTC).cells.values.type) | self._exceptions(column)

    def _exceptions(self, column: Column) -> Form:
        """What a value becomes when its type cannot hold it."""
        match column.kind:
            case Kind.DECIMAL if not 0 < column.precision <= DIGITS:
                return STRING
            case Kind.DATE | Kind.DATETIME:
                return STRING
            case Kind.INSTANT if self.server.has_endless_instants:
                return STRING
            case Kind.GEOMETRY:
                return BYTES
            case Kind.TEXT | Kind.SET:
                return self._as_bytes(column)
            case Kind.ARRAY if column.element:
                # No declaration limits an array's dimensions or its lower bound.
                return array_of(self._decoded(column.element) | NULL | array_of(ANY)) | STRING | self._as_bytes(column)
        return NOTHING

    def _as_bytes(self, column: Column) -> Form:
        return BYTES if self.server.may_lack_unicode(column) and not isinstance(column, Part) else NOTHING

    def _may_be_zero(self, column: Column) -> bool:
        return self.server.has_zero_dates and column.kind in MOMENTS


def _no_rows(column: Column) -> pa.Array:
    return pa.array([], RAW_TYPES.get(column.kind, TEXT))


def _innermost(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_large_list(kind) else kind


def _usual(kind: pa.DataType) -> Form:
    if pa.types.is_large_list(kind):
        return array_of(_usual(kind.value_type))
    if pa.types.is_decimal(kind):
        return of("decimal")
    return of("date") if pa.types.is_temporal(kind) else _FORMS[kind]


def _lets_exceptions_pass(rules: spec.Field, before: pa.DataType, after: pa.DataType) -> bool:
    """Such a value fails a conversion, unless that has nothing to do, and any test but `required`."""
    is_unconverted = {"decimal": pa.types.is_decimal, "double": pa.types.is_floating, "json": pa.types.is_null}
    if rules.type and not (rules.type in is_unconverted and is_unconverted[rules.type](before)):
        return False
    is_tested = any(test != "required" for check in rules.checks for test, _ in check.tests)
    return not is_tested or pa.types.is_decimal(after)  # A long decimal is still a number to the tests.


def _may_end_null(rules: spec.Field, is_null: bool) -> bool:
    can_fail = rules.is_added or rules.encodings or rules.type
    is_null = is_null or "empty-to-null" in rules.clean or any(new is None for _, new in rules.replacements)
    is_null = is_null or bool(can_fail and rules.otherwise == "null")
    for check in rules.checks:
        if check.otherwise == "null":
            is_null = True
        elif "required" in dict(check.tests):
            is_null = False
    return is_null
