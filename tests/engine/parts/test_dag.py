"""Parts through a real `airflow dags test`."""

import pytest

from airflow_rdb2mongo.demo.airflow import airflow_home
from tests.dags import dags_test
from tests.engine.parts.years import ids, two_years


@pytest.mark.slow
def test_the_dag_loads_parts_and_follows_a_row_from_one_to_another(world):
    with airflow_home(world.source, world.mongo) as airflow:
        world.path = airflow.mappings / "shop.xml"
        two_years(world, attributes='part="eu"')
        status, log = dags_test(airflow, "rdb2mongo_shop")
        assert status == 0 and "done, verified" in log and "orders..@eu:2024" in log, log
        world.sql("RENAME TABLE orders_2023 TO orders_old; DELETE FROM orders_old WHERE id = 1")
        status, log = dags_test(airflow, "rdb2mongo_shop", collections=["orders..@eu"])
        assert status == 0 and "done, verified" in log, log
    assert ids(world) == [2, 3, 1001, 1002, 1003]
