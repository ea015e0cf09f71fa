"""Open the files of a run's index, and make sure that they are whole and all of one export."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file

from transgnn.errors import InputError
from transgnn.execution.faiss_build import require_one_faiss
from transgnn.storage.artifact import check_format
from transgnn.storage.checksums import file_checksum
from transgnn.storage.folder import Folder

FACTS = "index.json"


class IndexFiles:
    def __init__(self, run: str) -> None:
        self._run, self._opened = run, dict[str, Any]()
        top = Folder(run if "://" in run else str(Path(run).expanduser()))
        self._folder = top / "index"
        self._stamps = self._folder.stamps()
        if FACTS not in self._stamps:
            raise InputError(
                f"{run} has no index.\nName the folder of a run with export.index=true, and "
                "export it if it is unfinished."
            )
        with self._reading(FACTS):
            facts = self._folder.read_json(FACTS)
            check_format("index", facts["format"], self._folder)
            self.types: list[dict[str, Any]] = facts["types"]
            self.is_bipartite: bool = facts.get("bipartite", facts["task"] == "recommendation")
            self.weights = facts.get("weights")  # of a blend
            self.relations: list[str] = facts.get("relations", [])
            self.forecasts: bool = facts.get("forecasts", False)  # then its head ranks the targets
            self._checksums = facts.get("checksums", {})  # the first release recorded none
            self._names = set(self._checksums or (*self._stamps, *_recorded_names(top)))
            self._lengths = {
                start: stop - start
                for kind in self.types
                for start, stop in pairwise([*kind["parts"], kind["stop"]])
            }

    def has(self, name: str) -> bool:
        return name in self._names

    def ids(self) -> pa.Array:
        def read(path: Path) -> pa.Array:
            ids = pq.read_table(path)["id"].combine_chunks()
            _require(len(ids) == self.types[-1]["stop"])
            return ids

        return self._open("ids.parquet", read)

    def array(self, name: str) -> np.ndarray:
        return self._open(f"{name}.npy", lambda _: self._folder.array(name))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return self._open(name, load_file)

    def part(self, name: str, start: int) -> Any:
        def read(path: Path) -> Any:
            require_one_faiss()
            import faiss

            part = faiss.read_index(os.fspath(path), faiss.IO_FLAG_MMAP_IFC)
            _require(part.ntotal == self._lengths[start])
            return part

        return self._open(f"{name}-{start}.faiss", read)

    def require_unchanged(self) -> None:
        now = self._folder.stamps()
        if any(now.get(name) != self._stamps.get(name) for name in (FACTS, *self._opened)):
            raise InputError(
                f"{self._folder} was replaced during the search.\nSearch again."
            ) from None

    def _open(self, name: str, read: Callable[[Path], Any]) -> Any:
        if name not in self._opened:
            with self._reading(name):
                path = self._folder.local(name)
                _require(not self._checksums or file_checksum(path) == self._checksums[name])
                self._opened[name] = read(path)
        return self._opened[name]

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, RuntimeError, OSError) as error:
            self.require_unchanged()
            if isinstance(error, PermissionError):
                raise
            raise InputError(
                f"{self._folder} is damaged: {name} is missing, cut off or of another run.\n"
                f"Remove that folder, and run `transgnn export {self._run}`."
            ) from None


def _recorded_names(top: Folder) -> list[str]:
    """Without checksums, only the run can tell that an optional file is missing."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return list(top.read_json("run.json")["tables"]["index"]["files"])
    return []


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError
