"""DuckDB builds the lists. Its MySQL extension is a separate download, so the rows reach it through the driver."""

from datetime import datetime

import duckdb
import pyarrow as pa

from benchmarks.peers.reading import connect, ranges, rows
from benchmarks.peers.tuned import decimal

_INT, _TEXT, _TIME = pa.int32(), pa.string(), pa.timestamp("us")
_DUCK = duckdb.connect(config={"threads": 1})


def _register(source, table, condition, **types):
    found = pa.array(rows(source, f"SELECT * FROM {table} {condition}"), pa.struct(types))
    _DUCK.register(table, pa.Table.from_struct_array(found))


def _documents(query):
    found = _DUCK.execute(query)
    names = [column[0] for column in found.description]
    return [dict(zip(names, row, strict=True)) for row in found.fetchall()]


def school(url):
    source = connect(url)
    _register(source, "lesson", "", lessonid=_INT, lessonname=_TEXT)
    for among in ranges(source, "student"):
        _register(source, "student", f"WHERE id {among}", id=_INT, name=_TEXT, gender=_TEXT)
        _register(source, "mark", f"WHERE id {among}", id=_INT, lessonid=_INT, score=_INT)
        query = """SELECT id AS _id, student.*, COALESCE(own, []) AS mark FROM student LEFT JOIN (
            SELECT id, list_sort(list(struct_insert(mark, lesson := lesson))) AS own
            FROM mark LEFT JOIN lesson USING (lessonid) GROUP BY id) USING (id)"""
        yield "student", _documents(query)


def orders(url):
    source = connect(url, NEWDECIMAL=str, DATE=datetime.fromisoformat, DATETIME=datetime.fromisoformat)
    _register(source, "product", "", id=_INT, name=_TEXT, price=_TEXT, withdrawn=_TIME)
    for among in ranges(source, "orders"):
        types = {"placed": _TIME, "shipped": _TIME, "total": _TEXT, "note": _TEXT}
        _register(source, "orders", f"WHERE id {among}", id=_INT, customer=_INT, **types)
        types = dict.fromkeys(("id", "order_id", "product_id", "quantity"), _INT)
        _register(source, "line", f"WHERE order_id {among}", **types, price=_TEXT, discount=_TEXT)
        documents = _documents(
            """SELECT id AS _id, orders.*, COALESCE(own, []) AS lines FROM orders LEFT JOIN (
            SELECT order_id, list_sort(list(struct_insert(line, product := product))) AS own
            FROM line LEFT JOIN product ON product.id = product_id GROUP BY order_id) ON order_id = id"""
        )
        for order in documents:
            order["total"] = decimal(order["total"])
            for line in order["lines"]:
                line["price"], line["product"]["price"] = decimal(line["price"]), decimal(line["product"]["price"])
                line["discount"] = line["discount"] and decimal(line["discount"])
        yield "orders", documents
