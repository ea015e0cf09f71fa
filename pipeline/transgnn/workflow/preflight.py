"""The checks that come before any long work."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from transgnn.cluster.connect import in_job, resolve_address
from transgnn.config.imported import imported_class
from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.execution.executor import Work
from transgnn.execution.faiss_build import require_one_faiss
from transgnn.execution.gpu import has_nvidia_device
from transgnn.ingest.database.copying import is_server
from transgnn.ingest.edges.files import PARTS
from transgnn.ingest.problems import attempt
from transgnn.ingest.read.files import find_files
from transgnn.storage.bucket import reaching
from transgnn.storage.folder import Folder
from transgnn.workflow.run_folder import RunFolder, folders

CHECK_STORE = "Check the bucket's name, and the credentials and endpoint in the AWS_ variables."


def check_files(config: Config) -> None:
    """Check that this machine can read the inputs and write the results."""
    _check_inputs(config, on_cluster=in_job())
    for key, folder in _written(config).items():
        probe = f".check-{uuid.uuid4().hex}"
        try:
            folder.write_text(probe, "")
            folder.remove(probe)
        except OSError as error:
            cure = CHECK_STORE if folder.is_remote else f"Set {key} to a folder that can."
            raise InputError(
                f"{key}: {folder} cannot be written ({error.strerror or error}).\n{cure}"
            ) from None
    RunFolder(config)  # which refuses a folder that holds something else


def check_imports(config: Config) -> None:
    """Check the settings that only FAISS, or the user's own modules, can tell to be right."""
    if config.samples.index not in ("auto", "exact"):
        require_one_faiss()
        from transgnn.preprocess.index import check_factory

        check_factory(config.samples.index)
    for key, path in (("model.layer", config.model.layer), ("task.custom", config.task.custom)):
        if path:
            imported_class(path, key)


def check_machines(config: Config, stages: Sequence[Work]) -> None:
    """Check that `stages` can run. Where they use Ray, this process must be connected."""
    is_empty = RunFolder(config).is_empty
    if config.trained or not is_empty:
        # The model may be up to date, and so need no trainers. If not, training checks for them.
        stages = [stage for stage in stages if stage != "train"]
    if resolve_address(config) != "none":
        from transgnn.cluster.check import check_cluster

        inputs = partial(_check_inputs, config, on_cluster=True)
        check_cluster(config, stages, list(_written(config).values()), inputs)
    elif "train" in stages:
        _check_device(config.train.device)
        _check_sampler(config)
    elif "export" in stages and is_empty and config.train.device != "cpu":
        _check_device("auto")  # a model that is only applied takes a GPU if there is one


def _check_device(setting: str) -> None:
    """Name an unusable GPU now. A machine without any is spared the import of torch."""
    if setting == "cuda" or (setting == "auto" and has_nvidia_device()):
        from transgnn.loader.devices import choose_device

        choose_device(setting)


def _check_sampler(config: Config) -> None:
    if config.loader.backend != "auto":
        from transgnn.loader.backends import choose_sampler

        choose_sampler(config.loader.backend)


def _written(config: Config) -> dict[str, Folder]:
    return {key: folder for key, folder in folders(config).items() if getattr(config, key)}


def _check_inputs(config: Config, on_cluster: bool) -> None:
    data, of_nodes = config.data, ("path", "feature_files")
    named = [(f"data.nodes.{key}", getattr(x, key)) for x in data.nodes for key in of_nodes]
    named += [(f"data.edges.{key}", getattr(x, key)) for x in data.edges for key in PARTS]
    named += [("data.labels.path", data.labels.path)]
    named += [("data.path", [data.path])] if data.path and not data.dataset else []
    if data.database and not is_server(data.database):
        named.append(("data.database", [data.database]))
    for key, path in ((key, path) for key, paths in named for path in paths):
        if "://" in path:
            try:
                with reaching(path) as (files, inner), suppress(FileNotFoundError):
                    files.info(inner)
            except OSError as error:
                raise InputError(f"{key}: {error}.\n{CHECK_STORE}") from None
        elif on_cluster:
            try:
                find_files([path], key)
            except InputError:
                raise InputError(
                    f"{key}: the cluster has no {path}, and a job is not sent its data.\n"
                    "Move it to a folder that every node mounts, or to s3://."
                ) from None
        elif key != "data.path":
            with attempt():
                find_files([path], key)
