"""A target that demands TLS and a password."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest
from pymongo import MongoClient

from airflow_rdb2mongo.demo.airflow import airflow_home
from airflow_rdb2mongo.demo.mongo import mongo_server
from tests.certificates import certificates
from tests.dags import dags_test, query
from tests.world import World, cli

slow = pytest.mark.slow
PASSWORD = "open sesame @ midnight"


@dataclass
class Guarded:
    port: int
    ca: Path

    def url_with(self, options, password=PASSWORD):
        return f"mongodb://mover:{quote(password)}@127.0.0.1:{self.port}/?{options}"

    @property
    def url(self):
        return self.url_with(f"tls=true&tlsCAFile={self.ca}")

    def connect(self):
        return MongoClient(self.url)

    def connection(self, **extra):
        login = {"login": "mover", "password": PASSWORD}
        return json.dumps({"conn_type": "mongo", "host": "127.0.0.1", "port": self.port, **login, "extra": extra})


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    ca, cert, key = certificates(folder := tmp_path_factory.mktemp("tls"))
    (both := folder / "both.pem").write_bytes(cert.read_bytes() + key.read_bytes())
    tls = ["--tlsMode=requireTLS", f"--tlsCertificateKeyFile={both}", f"--tlsCAFile={ca}"]
    with mongo_server("--auth", *tls, "--tlsAllowConnectionsWithoutCertificates") as server:
        with MongoClient(server.url, tlsCAFile=str(ca)) as client:
            client.admin.command("createUser", "mover", pwd=PASSWORD, roles=["root"])
        yield Guarded(server.port, ca)


@pytest.fixture
def secure(default_source, guarded, tmp_path):
    with World(default_source, guarded, tmp_path) as world:
        yield with_table(world)


def with_table(world):
    world.numbers(20)
    world.map('<collection name="t" table="numbers"/>')
    return world


def assert_no_password(*texts):
    """Word by word, so that no way of escaping it hides it."""
    assert [word for word in ("sesame", "midnight") if any(word in text for text in texts)] == []


def everything_stored(world):
    return [repr(world.stored(name)) for name in world.db.list_collection_names()]


def refusal(world, target, status):
    outcome = cli("run", world.path, "--source", world.source.url, "--target", target)
    assert outcome.status == status and "Trying again" not in outcome.text, outcome.text
    assert_no_password(outcome.text)
    assert world.db.list_collection_names() == []
    return outcome.text


@pytest.mark.parametrize(
    ("options", "status"),
    [("tls=true", 1), ("ssl=true&tlsInsecure=true", 1), ("tls=yes", 2), ("tsl=true", 2), ("tls=true&ssl=false", 2)],
)
def test_asking_for_tls_never_ends_in_plain_text(world, options, status):
    refusal(with_table(world), f"{world.mongo.url}/?{options}&serverSelectionTimeoutMS=500", status)


@pytest.mark.parametrize("password", [PASSWORD, "1/sesame?midnight", "sesame@127.0.0.1/midnight?"])
def test_a_password_that_is_not_escaped_is_not_repeated(world, password):
    refusal(with_table(world), f"mongodb://mover:{password}@127.0.0.1:{world.mongo.port}", 2)


@slow
def test_a_url_with_tls_and_a_password(secure):
    said = [secure.cli(command, "--json").text for command in ("check", "run", "verify", "status")]
    secure.assert_matches_oracle()
    assert_no_password(*said, *everything_stored(secure))


@slow
def test_a_wrong_authority_or_password_is_refused(secure, guarded):
    other = certificates(secure.folder).ca
    said = refusal(secure, guarded.url_with(f"tlsCAFile={other}&serverSelectionTimeoutMS=5000"), 1)
    assert "certificate was not accepted" in said
    assert "Authentication failed" in refusal(secure, guarded.url_with(f"tlsCAFile={guarded.ca}", "sesame"), 1)


@slow
def test_an_airflow_connection_with_tls_and_a_password(secure, guarded):
    with airflow_home(secure.source, guarded) as airflow:
        secure.path = secure.path.rename(airflow.mappings / "secure.xml")
        airflow.env["AIRFLOW_CONN_MONGO_DEFAULT"] = guarded.connection(ssl=True, tlsCAFile=str(guarded.ca))
        status, log = dags_test(airflow, "rdb2mongo_secure")
        assert status == 0, log
        secure.assert_matches_oracle()
        xcoms = [value for (value,) in query(airflow, "SELECT value FROM xcom_v2")]
        logs = [path.read_text() for path in airflow.home.rglob("*.log")]
        assert xcoms and logs
        assert_no_password(*xcoms, *logs, *everything_stored(secure))

        airflow.env["AIRFLOW_CONN_MONGO_DEFAULT"] = guarded.connection(ssl="required")
        command = [sys.executable, "-m", "airflow_rdb2mongo", "status", secure.path]
        done = subprocess.run(command, env=airflow.env, capture_output=True, text=True)
        assert done.returncode == 2 and "must be true or false" in done.stderr
