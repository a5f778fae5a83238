"""The pandas recipe: `read_sql`, `groupby` and `to_dict`."""

import warnings

import pandas as pd

from benchmarks.peers.reading import connect, ranges
from benchmarks.peers.values import storable

warnings.simplefilter("ignore")


def _frame(source, query):
    frame = pd.read_sql(query, source, coerce_float=False)
    return frame.astype(object).where(frame.notna(), None) if frame.isna().any(axis=None) else frame


def school(url):
    source = connect(url)
    lessons = {row["lessonid"]: row for row in _frame(source, "SELECT * FROM lesson").to_dict("records")}
    for among in ranges(source, "student"):
        frame = _frame(source, f"SELECT * FROM mark WHERE id {among} ORDER BY id, lessonid")
        frame["lesson"] = frame["lessonid"].map(lessons)
        marks = {student: group.to_dict("records") for student, group in frame.groupby("id")}
        students = _frame(source, f"SELECT * FROM student WHERE id {among}").to_dict("records")
        yield "student", [{"_id": each["id"], **each, "mark": marks.get(each["id"], [])} for each in students]


def orders(url):
    source = connect(url)
    products = storable(_frame(source, "SELECT * FROM product").to_dict("records"), "price", "withdrawn")
    products = {row["id"]: row for row in products}
    for among in ranges(source, "orders"):
        frame = _frame(source, f"SELECT * FROM line WHERE order_id {among} ORDER BY order_id, id")
        frame["product"] = frame["product_id"].map(products)
        lines = {key: storable(own.to_dict("records"), "price", "discount") for key, own in frame.groupby("order_id")}
        found = storable(
            _frame(source, f"SELECT * FROM orders WHERE id {among}").to_dict("records"), "shipped", "total"
        )
        yield "orders", [{"_id": each["id"], **each, "lines": lines.get(each["id"], [])} for each in found]
