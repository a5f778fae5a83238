"""The staging folder, on a disk and on a real S3 server."""

import pyarrow as pa
import pytest
from upath import UPath

from airflow_rdb2mongo.demo.process import free_port
from airflow_rdb2mongo.errors import RefusedError, TransientError
from airflow_rdb2mongo.staging import Staging
from tests.buckets import bucket, s3, s3_path  # noqa: F401

BUNDLE = {("t", "raw", "v"): pa.array(["a", None, "中"])[1:], ("reading",): pa.array([1])}


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def root(request, tmp_path):
    return (UPath(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")) / "staging"


def test_a_file_comes_back_whole_or_not_at_all(root):
    staging = Staging(root / "run")
    whole, cut, empty, lost = (staging.write(name, BUNDLE) for name in "abcd")
    (root / "run" / empty).write_bytes(b"")
    (root / "run" / cut).write_bytes((root / "run" / cut).read_bytes()[:-1])
    staging.remove([lost, lost])
    assert [staging.read([name]) for name in (whole, cut, empty, lost)] == [BUNDLE, None, None, None]


def test_a_later_try_finds_the_file_that_replaced_its_own(root):
    first, second = ([Staging(root / "run").write(name, BUNDLE) for name in ("1-a", "1-b")] for _ in range(2))
    staging = Staging(root / "run")
    assert staging.replacement_of(first) is None
    with pytest.raises(KeyError), staging.undone_on_failure():
        name = staging.replace(first, BUNDLE)
        lost = staging.replace([staging.write("2-a", BUNDLE)], BUNDLE)
        raise KeyError
    assert [staging.replacement_of(names) for names in (first, second)] == [name, None]
    assert [staging.read(names) for names in (first[:1], first[1:], [lost], [name])] == [None, None, None, BUNDLE]


def test_a_run_clears_only_its_own_files_and_its_mappings_leftovers(root):
    runs = {name: Staging(root / name) for name in ("shop-killed", "shop-now", "school-now")}
    runs["shop-now"].clear("shop")
    files = {name: staging.write("1", BUNDLE) for name, staging in runs.items()}
    for staging in runs.values():
        staging.sign()
    runs["shop-now"].clear("shop")
    assert [name for name, staging in runs.items() if staging.read([files[name]])] == ["shop-now", "school-now"]
    runs["shop-now"].clear()
    assert runs["school-now"].read([files["school-now"]]) == BUNDLE
    runs["school-now"].clear()
    assert root.fs.find(root.parent.path) == []


@pytest.mark.slow
def test_only_a_store_that_does_not_answer_is_worth_a_retry(s3, bucket):  # noqa: F811
    silent = {"endpoint_url": f"http://127.0.0.1:{free_port()}", "config_kwargs": {"retries": {"max_attempts": 0}}}
    for folder, kind in (
        (s3_path(s3, f"{bucket.drive}/run", secret="mistyped"), RefusedError),
        (s3_path(s3, f"{bucket.drive}/run", **silent), TransientError),
    ):
        with pytest.raises(kind, match=f"Cannot write to the staging folder s3://{bucket.drive}") as caught:
            Staging(folder).write("1", BUNDLE)
        assert s3.secret not in str(caught.value) and "mistyped" not in str(caught.value)
