"""A real S3 server on this machine: SeaweedFS, from the PATH or from `.conda/`."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from cluster.processes import free_ports, wait_until

CONDA = Path(__file__).parents[2] / ".conda/seaweedfs/bin"
BUCKET = "s3://graphs"


def find_weed():
    pytest.importorskip("s3fs")
    weed = shutil.which("weed", path=f"{CONDA}{os.pathsep}{os.environ['PATH']}")
    return weed or pytest.skip("SeaweedFS (`weed`) is not installed")


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    """Start a server with one bucket, and give this process's environment its address and keys."""
    weed = find_weed()
    import s3fs

    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    user = {"name": "test", "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": host,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 256,
        "volume.minFreeSpace": "10MiB",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    variables = {
        "AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)

        def takes_a_file():
            assert server.poll() is None, (folder / "log").read_text()
            files = s3fs.S3FileSystem(skip_instance_cache=True)
            try:
                files.makedirs(BUCKET, exist_ok=True)
                files.pipe_file(f"{BUCKET}/ready", b"ready")
            except Exception:
                return False
            return True

        try:
            wait_until(takes_a_file)
            s3fs.S3FileSystem.clear_instance_cache()
            yield BUCKET
        finally:
            server.kill()
            server.wait()
            s3fs.S3FileSystem.clear_instance_cache()
