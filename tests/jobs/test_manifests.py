"""The KubeRay manifests agree with the package. No cluster runs them here."""

import shlex
from pathlib import Path

import pytest
import yaml
from pydantic import ByteSize, TypeAdapter

from transgnn import load_config

ROOT = Path(__file__).parents[2]


def size(quantity):
    return TypeAdapter(ByteSize).validate_python(f"{quantity}B")


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_a_manifest_provides_what_its_command_asks_for(kind, config):
    spec = yaml.safe_load((ROOT / f"jobs/kuberay/{kind}.yaml").read_text())["spec"]
    _, script, _, *overrides = shlex.split(spec["entrypoint"])
    assert (ROOT / script.removeprefix("/opt/transgnn/")).exists()
    asked, cluster = load_config(config, *overrides), spec["rayClusterSpec"]
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()

    [group] = cluster["workerGroupSpecs"]
    pod = group["template"]["spec"]
    [container] = pod["containers"]
    limits = {volume["name"]: size(volume["emptyDir"]["sizeLimit"]) for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: limits[mount["name"]] for mount in container["volumeMounts"]}
    assert group["minReplicas"] >= asked.train.workers
    assert mounts[asked.cluster.cache.path] > asked.cluster.cache.size
    assert mounts["/dev/shm"] > int(group["rayStartParams"]["object-store-memory"])
    assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (asked.train.device == "cuda")
