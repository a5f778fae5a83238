"""What the servers take whoever the client is."""

import re
import time

from benchmarks.measure import server_cpu

_BATCH_BYTES = 8 * 2**20


def insert_seconds(contest):
    """The wall time of inserting the stored documents again, already encoded."""
    [collection] = contest.collections()
    documents = list(collection.find())
    size = max(_BATCH_BYTES * len(documents) // sum(len(each.raw) for each in documents), 1)
    collection.drop()
    started = time.monotonic()
    for at in range(0, len(documents), size):
        contest.db.command({"insert": collection.name, "documents": documents[at : at + size], "ordered": False})
    return time.monotonic() - started


def accounting_seconds(contest, database, root, load):
    """The source's CPU for the counts and orphan scans of a load. They come from its general log, and run again."""
    source = contest.source
    contest.db.client.drop_database(contest.db)
    source.run_script("TRUNCATE mysql.general_log; SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
    load(database)
    source.run_script("SET GLOBAL general_log = 0")
    accounting = re.compile(rf"^SELECT COUNT\(\*\)|NOT EXISTS|FROM `(?!{root}`).* OFFSET ")
    with source.connect(database=database) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT CONVERT(argument USING utf8mb4) FROM mysql.general_log WHERE command_type = 'Query'")
        statements = [statement for (statement,) in cursor.fetchall() if accounting.search(statement)]
        before = server_cpu(source)
        for statement in statements:
            cursor.execute(statement)
        return server_cpu(source) - before
