"""Fixtures for tests that stage on a real S3 server."""

from uuid import uuid4

import pytest
from upath import UPath

from tests.servers.s3 import s3_server


def s3_path(server, path, **options):
    login = {"key": server.key, "secret": server.secret, "endpoint_url": server.url}
    return UPath(f"s3://{path}", client_kwargs={"region_name": "us-east-1"}, **login | options)


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch, s3_server() as server:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        yield server


@pytest.fixture
def bucket(s3):
    made = s3_path(s3, f"b{uuid4().hex[:10]}/")
    made.fs.call_s3("create_bucket", Bucket=made.drive)
    return made
