"""Columns for the user's DataFrame that remember which field they show, under whatever name they come back.

Their values cannot tell: two columns may look alike in one chunk and differ in the next. This imports pandas, so it is
itself imported only when a function is called.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar

import pyarrow as pa
from pandas.arrays import ArrowExtensionArray


def _keeping_origin(method: str, edits: bool = False) -> Callable[..., Any]:
    def call(self: "Traced", *args: Any, **kwargs: Any) -> Any:
        result = getattr(ArrowExtensionArray, method)(self, *args, **kwargs)
        if isinstance(result, Traced):
            result.origin, result.is_edited = self.origin, self.is_edited or edits
        return result

    return call


class Traced(ArrowExtensionArray):  # type: ignore[misc]
    """`origin` lasts while rows are picked, copied or assigned to. `made_from` also lasts through calculations."""

    made_from: ClassVar[str]
    origin: str | None = None
    is_edited = False

    __getitem__ = _keeping_origin("__getitem__")
    take = _keeping_origin("take")
    copy = _keeping_origin("copy")
    view = _keeping_origin("view")
    dropna = _keeping_origin("dropna")
    fillna = _keeping_origin("fillna", edits=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.is_edited = True
        super().__setitem__(key, value)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Any]) -> Any:
        result = super()._concat_same_type(to_concat)
        origins = {getattr(part, "origin", None) for part in to_concat if len(part)}
        if isinstance(result, Traced) and len(origins) == 1:
            result.origin = origins.pop()
            result.is_edited = any(getattr(part, "is_edited", False) for part in to_concat)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """Its class has no name that another process could import."""
        return traced, (self.made_from, self.__arrow_array__()), (self.origin, self.is_edited)

    def __setstate__(self, state: tuple[str | None, bool]) -> None:
        self.origin, self.is_edited = state


@cache
def _class_for(name: str) -> type[Traced]:
    return type("ArrowExtensionArray", (Traced,), {"made_from": name})


def traced(name: str, values: pa.Array) -> Traced:
    array = _class_for(name)(values)
    array.origin = name
    return array
