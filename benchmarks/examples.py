"""The figures of docs/examples.md: python -m benchmarks.examples"""

import subprocess
import sys
from pathlib import Path

from airflow_rdb2mongo.demo.mysql import mysql_server
from airflow_rdb2mongo.report import documents
from airflow_rdb2mongo.report.text import table
from tests.servers.mongo import sharded_cluster

INCLUDE = Path(__file__).parent.parent / "include"


def stored_size(db):
    """The number of documents, their bytes, and those of the largest."""
    sizes = [
        found["bytes"]
        for name in db.list_collection_names()
        if not name.startswith("_rdb2mongo")
        for found in db[name].aggregate([{"$project": {"bytes": {"$bsonSize": "$$ROOT"}}}])
    ]
    return len(sizes), sum(sizes), max(sizes)


def cost(collection, query):
    """The shards asked, the keys and documents examined, and the documents returned."""
    stats = collection.find(query).explain()["executionStats"]
    shards = len(stats["executionStages"]["shards"])
    return shards, stats["totalKeysExamined"], stats["totalDocsExamined"], stats["nReturned"]


def look_up_costs(db, passenger):
    tickets = db.passenger_tickets.find_one({"_id": passenger})["tickets"]
    costs = {
        "no index": cost(db.ticket, {"passenger": passenger}),
        "inverted index: the passenger": cost(db.passenger_tickets, {"_id": passenger}),
        "inverted index: their tickets": cost(db.ticket, {"_id": {"$in": tickets}}),
    }
    db.ticket.create_index("passenger")
    return costs | {"an index on each shard": cost(db.ticket, {"passenger": passenger})}


def main():
    with mysql_server() as source, sharded_cluster() as cluster, cluster.connect() as client:
        for name in ("blog", "travel", "railway"):
            source.run_script((INCLUDE / "data" / f"{name}.sql").read_text())
        for name in ("blog", "travel_embedded", "travel_ids", "railway"):
            run = ["run", INCLUDE / "mappings" / f"{name}.xml", "--source", source.url, "--target", cluster.url]
            subprocess.run([sys.executable, "-m", "airflow_rdb2mongo", *run], check=True, stdout=subprocess.DEVNULL)
        print(documents.pretty(documents.to_json(client.blog.posts.find_one({"_id": 2}))), "", sep="\n")
        sizes = [(name, *stored_size(client[name])) for name in ("travel_embedded", "travel_ids")]
        print(*table(("mapping", "documents", "bytes", "largest"), sizes), "", sep="\n")
        costs = [(name, *figures) for name, figures in look_up_costs(client.railway, "P0000042").items()]
        print(*table(("look-up", "shards", "keys examined", "documents examined", "returned"), costs), sep="\n")


if __name__ == "__main__":
    main()
