"""Find in seconds what would make a run on a cluster fail later."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import metadata, util
from pathlib import Path

from transgnn.cluster.gpus import check_declared_gpus, require_local_gpu
from transgnn.cluster.nodes import ask, name_of, nodes
from transgnn.cluster.resources import is_embedded, least_request, require
from transgnn.config.schema import Config
from transgnn.errors import InputError, RunError
from transgnn.execution.executor import Work
from transgnn.execution.faiss_build import require_one_faiss
from transgnn.storage.folder import Folder

PACKAGE = Path(__file__).parents[1]
# Objects of these travel between nodes, or their arithmetic must agree.
MATCHED = ("numba", "numpy", "pyarrow", "pydantic", "torch")
NEEDED = ("duckdb", "faiss", "lightgbm", "safetensors", "scipy")
SHARE = "Put it on a folder that every node mounts at that path, or on s3://."


def check_cluster(
    config: Config,
    stages: Iterable[Work],
    folders: Sequence[Folder],
    check_inputs: Callable[[], None],
) -> None:
    """Check the resources of `stages`, and then every node on which one of them could run."""
    wanted = {}
    for stage in stages:
        if stage == "train" and config.train.device == "cuda" and is_embedded():
            require_local_gpu()
        require(config, stage)
        wanted[stage] = least_request(config, stage)
    if is_embedded():
        return
    used = [node for node in nodes() if any(asked.room_on(node) for asked in wanted.values())]

    here = versions()
    for node, there in ask(used, versions):
        for name in (
            name for name in here if here[name].split("+")[0] != there[name].split("+")[0]
        ):
            raise InputError(
                f"{name_of(node)} has {name} {there[name]}, but this machine has {here[name]}.\n"
                "Install the same on every node. `transgnn submit` sends the code, not libraries."
            )
    on_gpus = [asked for asked in wanted.values() if asked.gpus]
    ask([node for node in used if any(x.room_on(node) for x in on_gpus)], check_declared_gpus)

    probe = f".check-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        for folder in folders:
            stack.callback(folder.remove, probe)
            folder.write_text(f"{probe}/driver", "")
        ask(used, partial(_check_shared, folders, probe))
    ask([node for node in used if wanted["ingest"].room_on(node)], check_inputs)


def versions() -> dict[str, str]:
    code = hashlib.sha256()
    for file in sorted(PACKAGE.rglob("*.py")):
        code.update(file.read_bytes())
    for name in (*MATCHED, *NEEDED):
        if not util.find_spec(name):
            raise InputError(f"{name} is not installed.\nInstall transgnn-pipeline's requirements.")
    require_one_faiss()
    found = {name: metadata.version(name) for name in MATCHED}
    return found | {"transgnn's code": code.hexdigest()[:12]}


def _check_shared(folders: Sequence[Folder], probe: str) -> None:
    for folder in folders:
        try:
            if not folder.exists(f"{probe}/driver"):
                raise InputError(f"{folder} is not the folder that the head sees.\n{SHARE}")
            folder.write_text(f"{probe}/{uuid.uuid4().hex}", "")
        except (OSError, RunError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise InputError(
                f"{folder} cannot be written ({cause}).\nGive every node the right to write there."
            ) from None
