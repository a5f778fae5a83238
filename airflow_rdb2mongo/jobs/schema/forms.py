"""What may stand at one place in a document."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

# Stands for a column where an aggregate names none.
WHOLE_ROWS = "*"


@dataclass(frozen=True)
class Origin:
    """A column that a value is made from. `path` is that of its table node, and `how` is empty for a plain copy."""

    path: str
    table: str
    column: str
    how: str = ""


@dataclass(frozen=True)
class Record:
    """A sub-document. Any field besides `fields` has the form `others`; without that, nothing is said of it."""

    fields: Mapping[str, "Form"] = field(default_factory=dict)
    others: "Form | None" = None


@dataclass(frozen=True)
class Form:
    """A value is of one of the `types`, or an array of `items`, or one of the `records`. `a | b` allows both.

    The types have MongoDB's names, but for "any" and "absent".
    """

    types: frozenset[str] = frozenset()
    items: "Form | None" = None
    records: tuple[Record, ...] = ()
    origins: tuple[Origin, ...] = ()

    def __or__(self, other: "Form") -> "Form":
        return Form(
            self.types | other.types,
            _either(self.items, other.items),
            self.records + tuple(each for each in other.records if each not in self.records),
            tuple(dict.fromkeys(self.origins + other.origins)),
        )

    @property
    def is_any(self) -> bool:
        return "any" in self.types

    @property
    def is_optional(self) -> bool:
        return "absent" in self.types

    @property
    def scalars(self) -> list[str]:
        """Null comes last."""
        return sorted(self.types - {"any", "absent"}, key=lambda name: (name == "null", name))

    @property
    def bson_types(self) -> list[str]:
        return [*(["object"] if self.records else []), *(["array"] if self.items else []), *self.scalars]

    def without(self, other: "Form") -> "Form":
        return replace(self, types=self.types - other.types)

    def made_from(self, origins: Iterable[Origin]) -> "Form":
        return self | Form(origins=tuple(origins))


def of(*types: str) -> Form:
    return Form(frozenset(types))


def array_of(items: Form) -> Form:
    return Form(items=items)


def record_of(fields: Mapping[str, Form], others: Form | None = None) -> Form:
    return Form(records=(Record(fields, others),))


NOTHING, ANY, ABSENT, NULL, STRING, BYTES = of(), of("any"), of("absent"), of("null"), of("string"), of("binData")


def union(forms: Iterable[Form]) -> Form:
    return reduce(or_, forms, NOTHING)


def blend(forms: Iterable[Form]) -> Form:
    """As `union`, but with one record that covers all of theirs: for parts, whose tables are meant to be alike."""
    whole = union(forms)
    records = whole.records
    if len(records) > 1:
        names = dict.fromkeys(name for each in records for name in each.fields)
        fields = {name: blend(each.fields.get(name, ABSENT) for each in records) for name in names}
        others = [each.others for each in records if each.others]
        records = (Record(fields, blend(others) if len(others) == len(records) else None),)
    return replace(whole, items=whole.items and blend([whole.items]), records=records)


def _either(one: Form | None, other: Form | None) -> Form | None:
    return one | other if one and other else one or other
