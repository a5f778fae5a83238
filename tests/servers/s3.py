"""A throwaway S3 server: SeaweedFS."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from airflow_rdb2mongo.demo.process import LOOPBACK, free_port, listening, running, scratch
from airflow_rdb2mongo.demo.programs import from_conda_forge


@dataclass(frozen=True)
class S3Server:
    port: int
    key: str
    secret: str

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def connection(self) -> str:
        """As the value of an `AIRFLOW_CONN_...` variable."""
        extra = {"endpoint_url": self.url, "region_name": "us-east-1"}
        return json.dumps({"conn_type": "aws", "login": self.key, "password": self.secret, "extra": extra})


@contextmanager
def s3_server() -> Iterator[S3Server]:
    program = from_conda_forge("weed", "seaweedfs", "4.18")
    with scratch("s3") as folder:
        server = S3Server(free_port(), secrets.token_hex(8), secrets.token_hex(20))
        credentials = [{"accessKey": server.key, "secretKey": server.secret}]
        user = {"name": "sandbox", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        command = [
            *program.command,
            "server",
            f"-dir={folder}",
            f"-ip={LOOPBACK}",
            f"-ip.bind={LOOPBACK}",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=32",
            "-volume.minFreeSpace=0",
            *(f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")),
            # Each defaults to its HTTP port plus 10,000, which may be taken or out of range.
            *(f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")),
            f"-filer.localSocket={folder}/filer.socket",
            "-s3",
            f"-s3.port={server.port}",
            "-s3.port.iceberg=0",
            f"-s3.config={folder}/users.json",
            f"-s3.localSocket={folder}/s3.socket",
        ]
        with running(command, folder / "server.log") as process:
            process.wait_until(lambda: listening(server.port), "SeaweedFS")
            yield server
