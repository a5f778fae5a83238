"""A throwaway MongoDB replica set, and a sharded cluster."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from uuid import uuid4

from pymongo import MongoClient

from airflow_rdb2mongo.demo.mongo import Client, MongoServer, launched
from airflow_rdb2mongo.demo.process import scratch


@dataclass(frozen=True)
class ReplicaSet:
    name: str
    members: Sequence[MongoServer]

    @property
    def seeds(self) -> str:
        return ",".join(member.address for member in self.members)

    @property
    def url(self) -> str:
        return f"mongodb://{self.seeds}/?replicaSet={self.name}"

    def connect(self) -> Client:
        return MongoClient(self.url)

    def initiate(self) -> None:
        for member in self.members:
            member.wait()
        members = [{"_id": number, "host": member.address} for number, member in enumerate(self.members)]
        with self.members[0].connect() as client:
            client.admin.command("replSetInitiate", {"_id": self.name, "members": members})

    def wait(self) -> None:
        """Until there is a primary, and every other member is a secondary."""
        with self.connect() as client:
            self.members[0].process.wait_until(
                lambda: bool(client.primary) and len(client.secondaries) == len(self.members) - 1, "The replica set"
            )


def _launch_set(stack: ExitStack, size: int, options: Sequence[str]) -> ReplicaSet:
    name = f"set{uuid4().hex[:8]}"
    options = [f"--replSet={name}", "--oplogSize=200", *options]
    return ReplicaSet(name, [stack.enter_context(launched("mongod", options)) for _ in range(size)])


@contextmanager
def replica_set(*options: str, size: int = 3) -> Iterator[ReplicaSet]:
    with ExitStack() as stack:
        made = _launch_set(stack, size, options)
        made.initiate()
        made.wait()
        yield made


@dataclass(frozen=True)
class ShardedCluster:
    """It has access control. `password` is that of the user root, and the key that the servers know each other by."""

    router: MongoServer
    shards: Sequence[MongoServer]
    password: str

    @property
    def url(self) -> str:
        return f"mongodb://root:{self.password}@{self.router.address}"

    def connect(self) -> Client:
        return MongoClient(self.url)

    def connect_to(self, shard: MongoServer) -> Client:
        """As one of the servers: a shard does not know the cluster's users."""
        return MongoClient(f"mongodb://__system:{self.password}@{shard.address}/local", directConnection=True)


@contextmanager
def sharded_cluster(*options: str) -> Iterator[ShardedCluster]:
    """Two shards of one member each. The first is also the config server, which takes MongoDB 8.0."""
    with ExitStack() as stack:
        password, key_file = secrets.token_hex(12), stack.enter_context(scratch("mongo")) / "key"
        key_file.touch(0o600)
        key_file.write_text(password)
        options = (f"--keyFile={key_file}", *options)
        config, other = sets = [_launch_set(stack, 1, [role, *options]) for role in ("--configsvr", "--shardsvr")]
        for each in sets:
            each.initiate()
        router = stack.enter_context(launched("mongos", [f"--configdb={config.name}/{config.seeds}", *options]))
        router.wait()
        with router.connect() as client:
            client.admin.command("createUser", "root", pwd=password, roles=["root"])
        cluster = ShardedCluster(router, [each.members[0] for each in sets], password)
        with cluster.connect() as client:
            client.admin.command("transitionFromDedicatedConfigServer")
            client.admin.command("addShard", f"{other.name}/{other.seeds}")
        yield cluster
