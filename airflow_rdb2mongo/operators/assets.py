"""The Airflow asset of each collection."""

from urllib.parse import quote

from airflow.sdk import Asset


def collection_asset(database: str, collection: str, mongo_conn_id: str = "mongo_default") -> Asset:
    """Updated by each run that leaves the collection complete and verified."""
    # Airflow takes only ASCII names where its own database is MySQL.
    name = "/".join(["rdb2mongo", *(quote(part, safe="") for part in (mongo_conn_id, database, collection))])
    return Asset(name, group="collection")
