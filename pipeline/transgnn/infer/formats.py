"""Write the embeddings as one .npy with a list of ids, or as word2vec text."""

import re
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from transgnn.execution.shards import ranges
from transgnn.infer.export import GROUP_VALUES, Export, type_column
from transgnn.storage.folder import Folder


def _slices(export: Export) -> list[slice]:
    count, width = export.x.shape
    return [slice(x.start, x.stop) for x in ranges(range(count), max(GROUP_VALUES // width, 1))]


def write_npy(export: Export, folder: Folder) -> None:
    graph = export.saved.prepared.graph
    with folder.creating("embeddings", export.x.shape, np.float32) as stored:
        for rows in _slices(export):
            stored[rows] = export.vectors(rows)
    types = type_column(graph, "type", np.arange(graph.num_nodes))
    with folder.writing("ids.csv") as path:
        pyarrow.csv.write_csv(pa.table({"id": graph.ids(), **types}), path)


def write_word2vec(export: Export, folder: Folder) -> None:
    """A word is the id, after `type:` in a typed graph, with `%` and spaces escaped as in a URL."""
    graph, (count, width) = export.saved.prepared.graph, export.x.shape
    ids = graph.ids()
    with folder.writing("embeddings.txt") as path, path.open("w", encoding="utf-8") as file:
        file.write(f"{count} {width}\n")
        for rows in _slices(export):
            types = type_column(graph, "type", np.arange(rows.start, rows.stop)).values()
            words = pc.binary_join_element_wise(*types, ids[rows].cast(pa.string()), ":")
            numbers = pa.array(export.vectors(rows).reshape(-1)).cast(pa.string())
            lists = pa.ListArray.from_arrays(np.arange(0, len(numbers) + 1, width), numbers)
            for word, line in zip(
                words.to_pylist(), pc.binary_join(lists, " ").to_pylist(), strict=True
            ):
                escaped = re.sub(r"[%\s]", lambda found: quote(found[0]), word)
                file.write(f"{escaped} {line}\n")
