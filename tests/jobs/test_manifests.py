"""The KubeRay manifests and the image agree with the package. No cluster runs them here."""

import pkgutil
import re
import shlex
from pathlib import Path

import pytest
import yaml
from pydantic import ByteSize, TypeAdapter
from ray.serve import Application
from ray.serve.schema import ServeDeploySchema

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


def test_the_service_names_an_application_that_ray_serve_builds():
    spec = yaml.safe_load((ROOT / "jobs/kuberay/serve.yaml").read_text())["spec"]
    [own] = ServeDeploySchema(**yaml.safe_load(spec["serveConfigV2"])).applications
    assert isinstance(pkgutil.resolve_name(own.import_path)(own.args), Application)
    cluster = spec["rayClusterConfig"]
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    [group] = cluster["workerGroupSpecs"]
    [container] = group["template"]["spec"]["containers"]
    cores = group["maxReplicas"] * int(container["resources"]["limits"]["cpu"])
    assert cores >= own.args["max_replicas"] * own.args["cpus"]


def test_the_gpu_image_finds_the_driver_and_has_what_it_copies():
    text = (ROOT / "jobs/Dockerfile").read_text().replace("\\\n", "")
    base, _, gpu = text.split("\nFROM ")[1:]
    [line] = re.findall(r"^ENV (.*)", gpu, re.MULTILINE)
    variables = dict(word.split("=") for word in line.split())
    assert "/usr/local/nvidia/lib64" in variables["LD_LIBRARY_PATH"].split(":")
    assert {"/usr/local/nvidia/bin", "$PATH"} <= set(variables["PATH"].split(":"))
    assert " gcc " in base and "--faiss gpu" in gpu
    allowed = (ROOT / "jobs/Dockerfile.dockerignore").read_text().split()
    for sources in re.findall(r"^COPY (.*) \S+$", text, re.MULTILINE):
        assert all(f"!{name}" in allowed and any(ROOT.glob(name)) for name in sources.split())
