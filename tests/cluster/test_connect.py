import socket

import pytest

from cluster.processes import python
from transgnn.cluster.connect import executor_for, resolve_address
from transgnn.config.load import load_config
from transgnn.errors import InputError

BASE = ("output=unused", "data.edges.path=unused")


@pytest.mark.parametrize(
    ("overrides", "in_job", "address"),
    [
        ((), False, "none"),
        (("train.workers=2",), False, "local"),
        ((), True, "127.0.0.1:1"),
        (("cluster.address=none",), True, "none"),
        (("cluster.address=local",), True, "local"),
    ],
)
def test_auto_follows_the_job_and_then_the_workers(overrides, in_job, address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    if in_job:
        monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert resolve_address(load_config(None, *BASE, *overrides)) == address


ONE_WORKER = """
import sys
from transgnn.cluster.connect import executor_for
from transgnn.config.load import load_config
with executor_for(load_config(None, *sys.argv[1:])) as executor:
    print(executor.call("ingest", lambda: "ray" in sys.modules))
"""


def test_one_worker_does_not_import_ray():
    with python(ONE_WORKER, *BASE) as process:
        assert process.stdout.read() == "False\n"


@pytest.mark.parametrize(
    ("form", "message"),
    [("127.0.0.1:{}", "no Ray cluster answers"), ("http://127.0.0.1:{}", "transgnn submit")],
)
def test_a_wrong_address_is_explained(form, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = load_config(None, *BASE, f"cluster.address={form.format(closed.getsockname()[1])}")
        with pytest.raises(InputError, match=message), executor_for(config):
            pass
