"""Plain cursors, a literal dictionary a row, looked-up rows shared, and the drivers' slow conversions replaced."""

from datetime import datetime
from functools import cache

from bson.decimal128 import Decimal128

from benchmarks.peers.reading import connect, ranges, rows


def school(url):
    source = connect(url)
    lessons = {key: {"lessonid": key, "lessonname": title} for key, title in rows(source, "SELECT * FROM lesson")}
    for among in ranges(source, "student"):
        documents, marks = [], {}
        for student, name, gender in rows(source, f"SELECT * FROM student WHERE id {among}"):
            marks[student] = own = []
            documents.append({"_id": student, "id": student, "name": name, "gender": gender, "mark": own})
        for student, lessonid, score in rows(source, f"SELECT * FROM mark WHERE id {among} ORDER BY id, lessonid"):
            marks[student].append({"id": student, "lessonid": lessonid, "score": score, "lesson": lessons[lessonid]})
        yield "student", documents


@cache
def decimal(text):
    """Several times faster than through `decimal`, for up to 19 digits."""
    whole, _, fraction = text.partition(".")
    return Decimal128(((text[0] == "-") << 63 | (6176 - len(fraction)) << 49, abs(int(whole + fraction))))


def orders(url):
    parse = datetime.fromisoformat
    source = connect(url, NEWDECIMAL=decimal, DATE=parse, DATETIME=parse)
    products = {
        key: {"id": key, "name": name, "price": price, "withdrawn": withdrawn}
        for key, name, price, withdrawn in rows(source, "SELECT * FROM product")
    }
    for among in ranges(source, "orders"):
        documents, lines = [], {}
        for key, customer, placed, shipped, total, note in rows(source, f"SELECT * FROM orders WHERE id {among}"):
            lines[key] = own = []
            documents.append(
                {
                    "_id": key,
                    "id": key,
                    "customer": customer,
                    "placed": placed,
                    "shipped": shipped,
                    "total": total,
                    "note": note,
                    "lines": own,
                }
            )
        query = f"SELECT * FROM line WHERE order_id {among} ORDER BY order_id, id"
        for key, order, product, quantity, price, discount in rows(source, query):
            lines[order].append(
                {
                    "id": key,
                    "order_id": order,
                    "product_id": product,
                    "quantity": quantity,
                    "price": price,
                    "discount": discount,
                    "product": products[product],
                }
            )
        yield "orders", documents


def flat(url):
    source = connect(url, NEWDECIMAL=decimal, DATETIME=datetime.fromisoformat)
    for among in ranges(source, "payment"):
        found = rows(source, f"SELECT * FROM payment WHERE id {among}")
        documents = [
            {"_id": key, "id": key, "account": account, "reference": reference, "amount": amount, "paid": paid}
            for key, account, reference, amount, paid in found
        ]
        yield "payment", documents


def log(url):
    """It has no key to cut on, so the rows are streamed."""
    from MySQLdb.cursors import SSCursor

    cursor = connect(url, DATETIME=datetime.fromisoformat).cursor(SSCursor)
    cursor.execute("SELECT * FROM log")
    while found := cursor.fetchmany(10_000):
        documents = [
            {"_id": key, "id": key, "app": app, "log_key": log_key, "log_value": value, "ctime": ctime}
            for key, app, log_key, value, ctime in found
        ]
        yield "log", documents


def tables(url):
    """One SELECT a table."""
    source = connect(url)
    for (table,) in rows(source, "SHOW TABLES LIKE 't%'"):
        yield table, [{"_id": key, "id": key, "name": name} for key, name in rows(source, f"SELECT * FROM {table}")]
