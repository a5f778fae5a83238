import os
from pathlib import Path

import pytest

from airflow_rdb2mongo.demo.mongo import mongo_server
from airflow_rdb2mongo.demo.mysql import mysql_server
from tests.servers.postgres import postgres_server
from tests.world import PostgresWorld, World

# A zone that is not UTC, or the TIMESTAMP and DATETIME traps stay hidden.
NOT_UTC = "--default-time-zone=+08:00"


@pytest.fixture(scope="session")
def mongo():
    with mongo_server("--setParameter=enableTestCommands=1") as server:
        yield server


@pytest.fixture(scope="session")
def default_source():
    with mysql_server(NOT_UTC) as server:
        yield server


@pytest.fixture(scope="session")
def mysql84():
    with mysql_server(NOT_UTC, flavour="mysql") as server:
        yield server


@pytest.fixture(scope="session", params=["default_source", pytest.param("mysql84", marks=pytest.mark.slow)])
def each_source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def world(default_source, mongo, tmp_path):
    with World(default_source, mongo, tmp_path) as made:
        yield made


@pytest.fixture
def each_world(each_source, mongo, tmp_path):
    with World(each_source, mongo, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def postgres():
    """Each of these settings would change what a careless reader gets."""
    printing = ("DateStyle=SQL,DMY", "IntervalStyle=sql_standard", "extra_float_digits=0", "bytea_output=escape")
    with postgres_server("TimeZone=Asia/Shanghai", *printing) as server:
        yield server


@pytest.fixture
def pg_world(postgres, mongo, tmp_path):
    with PostgresWorld(postgres, mongo, tmp_path) as made:
        yield made


@pytest.fixture(params=["default_source", pytest.param("mysql84", marks=pytest.mark.slow), "postgres"])
def any_world(request, mongo, tmp_path):
    """For tests whose SQL every source takes."""
    kind = PostgresWorld if request.param == "postgres" else World
    with kind(request.getfixturevalue(request.param), mongo, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("RDB2MONGO_TEST_DATA")
    if not folder:
        pytest.skip("RDB2MONGO_TEST_DATA does not name a folder of public databases")
    return Path(folder)
