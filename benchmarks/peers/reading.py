"""Connections and ranges of keys, for all the peers."""

from urllib.parse import urlsplit


def connect(url, **converters):
    """`converters` are by MySQL field type."""
    if url.startswith("postgresql"):
        import psycopg

        return psycopg.connect(url)
    import MySQLdb
    from MySQLdb.constants import FIELD_TYPE
    from MySQLdb.converters import conversions

    at, own = urlsplit(url), {getattr(FIELD_TYPE, name): convert for name, convert in converters.items()}
    return MySQLdb.connect(
        at.hostname, at.username, at.password, at.path[1:], at.port, charset="utf8mb4", conv=conversions | own
    )


def rows(source, query, *parameters):
    cursor = source.cursor()
    cursor.execute(query, parameters or None)
    return cursor.fetchall()


def records(source, query, *parameters):
    cursor = source.cursor()
    cursor.execute(query, parameters or None)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=False)) for row in cursor.fetchall()]


def ranges(source, table, size=10_000):
    [(first, last)] = rows(source, f"SELECT MIN(id), MAX(id) FROM {table}")
    return [f"BETWEEN {low} AND {low + size - 1}" for low in range(first, last + 1, size)]
