"""A plain script for each of the other shapes: batches of dictionaries, and `insert_many`."""

import json as json_text
import re
from collections import defaultdict
from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal

from bson import Int64

from benchmarks.peers.reading import connect, ranges, records, rows
from benchmarks.peers.values import storable


def _roots(source, table, size=10_000):
    for among in ranges(source, table, size):
        yield [{"_id": row["id"], **row} for row in records(source, f"SELECT * FROM {table} WHERE id {among}")]


def _attach(parents, name, children, parent_key, child_key):
    groups = defaultdict(list)
    for child in children:
        groups[child_key(child)].append(child)
    for parent in parents:
        parent[name] = groups[parent_key(parent)]


def _children(source, parents, name, table, column):
    query = f"SELECT * FROM {table} WHERE {column} BETWEEN %s AND %s ORDER BY {column}, id"
    children = records(source, query, parents[0]["id"], parents[-1]["id"])
    _attach(parents, name, children, lambda row: row["id"], lambda row: row[column])
    return children


def columns(url):
    return (("wide", batch) for batch in _roots(connect(url), "wide", 2_000))


def blobs(url):
    return (("file", batch) for batch in _roots(connect(url), "file", 16))


def json(url):
    for batch in _roots(connect(url), "event"):
        yield "event", [row | {"payload": json_text.loads(row["payload"])} for row in batch]


def levels(url):
    source = connect(url)
    for batch in _roots(source, "level0", 500):
        parents = batch
        for at in range(1, 5):
            parents = _children(source, parents, f"level{at}", f"level{at}", "parent")
        yield "level0", batch


def keys(url):
    source, last = connect(url), ("", "")
    after = "(region > %s OR region = %s AND code > %s)"

    def key(row):
        return row["region"], row["code"]

    while batch := records(source, f"SELECT * FROM account WHERE {after} ORDER BY 1, 2 LIMIT 10000", last[0], *last):
        first, last = last, key(batch[-1])
        query = f"SELECT * FROM entry WHERE {after} AND NOT {after} ORDER BY 1, 2, 3"
        _attach(batch, "entry", records(source, query, first[0], *first, last[0], *last), key, key)
        yield "account", [{"_id": {"region": row["region"], "code": row["code"]}, **row} for row in batch]


def lookup(url):
    source = connect(url)
    for batch in _roots(source, "visit", 5_000):
        wanted = ",".join(str(row["person_id"]) for row in batch)
        people = {row["id"]: row for row in records(source, f"SELECT * FROM person WHERE id IN ({wanted})")}
        yield "visit", [row | {"person": people.get(row["person_id"])} for row in batch]


def orders(url):
    source = connect(url)
    products = {row["id"]: row for row in storable(records(source, "SELECT * FROM product"), "price", "withdrawn")}
    for batch in _roots(source, "orders"):
        for line in storable(_children(source, batch, "lines", "line", "order_id"), "price", "discount"):
            line["product"] = products[line["product_id"]]
        yield "orders", storable(batch, "shipped", "total")


def blog(url):
    source = connect(url)
    accounts = {row["id"]: row for row in records(source, "SELECT id, handle FROM account")}
    tags = dict(rows(source, "SELECT id, name FROM tag"))
    for among in ranges(source, "post"):
        posts = {
            row["id"]: {
                "_id": row["id"],
                "title": row["title"],
                "body": row["body"],
                "isPinned": bool(row["is_pinned"]),
                "publishedAt": row["published_at"],
                "author": accounts[row["author_id"]],
                "meta": {},
                "tags": [],
                "latestComments": [],
                "commentCount": Int64(0),
            }
            for row in records(source, f"SELECT * FROM post WHERE id {among}")
        }
        own = f"WHERE post_id {among}"
        for row in records(source, f"SELECT post_id, meta_key, meta_value FROM post_meta {own} ORDER BY post_id, id"):
            posts[row["post_id"]]["meta"][row["meta_key"]] = row["meta_value"]
        for row in records(source, f"SELECT * FROM post_tag {own} ORDER BY post_id, tag_id"):
            posts[row["post_id"]]["tags"].append(tags[row["tag_id"]])
        approved = f"FROM comment {own} AND is_approved"
        query = f"SELECT post_id, account_id, body, written_at {approved} ORDER BY post_id, written_at DESC, id"
        for row in records(source, query):
            if len(latest := posts[row["post_id"]]["latestComments"]) < 3:
                handle = accounts[row["account_id"]]["handle"]
                latest.append({"body": row["body"], "writtenAt": row["written_at"], "by": handle})
        for post, count in rows(source, f"SELECT post_id, COUNT(*) {approved} GROUP BY post_id"):
            posts[post]["commentCount"] = Int64(count)
        yield "posts", list(posts.values())


def _cleaned(row):
    name, email, address = " ".join(row["name"].split()), row["email"].strip().lower(), row["address"].strip()
    if not (row["id"] >= 1 and 0 < len(name) <= 40 and row["age"].isdecimal() and int(row["age"]) <= 130):
        return None
    price, quantity = row["price"].quantize(Decimal("0.01"), ROUND_HALF_UP), min(max(row["quantity"], 1), 99)
    return row | {
        "name": name,
        "email": email if re.fullmatch("[^@ ]+@[^@ ]+", email) else None,
        "phone": re.sub(r"\D", "", row["phone"]),
        "gender": {"男": "M", "女": "F"}[row["gender"]],
        "age": int(row["age"]),
        "born": datetime.strptime(row["born"], "%d/%m/%Y"),
        "address": address,
        "tags": row["tags"].split(";") if row["tags"] else [],
        "price": row["price"] if price == row["price"] else price,
        "quantity": quantity,
        "city": address.split(",")[1],
        "label": f"{name} ({row['age']})",
        "total": price.quantize(row["price"]) * quantity,
    }


def rules(url):
    for batch in _roots(connect(url), "customer"):
        yield "customer", storable(list(filter(None, map(_cleaned, batch))), "price", "total")


def rejects(url):
    for batch in _roots(connect(url), "customer"):
        storable(batch, "price")
        yield "customer", [row for row in batch if row["quantity"] <= 1]
        yield "_rejects", [{"reason": "quantity is over 1", "row": row} for row in batch if row["quantity"] > 1]


def tables(url):
    source = connect(url)
    for (table,) in rows(source, "SHOW TABLES LIKE 't%'"):
        yield from ((table, batch) for batch in _roots(source, table))
