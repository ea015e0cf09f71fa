"""Embed text columns with a sentence-transformers model, a shard of rows to a task."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from transgnn.errors import InputError
from transgnn.execution.executor import Executor
from transgnn.execution.shards import fill, shards
from transgnn.ingest.nodes.lots import Column
from transgnn.ingest.read.cells import Cells, as_text
from transgnn.storage.folder import Folder

ARRAY = "embeddings"


def write_texts(column: Column, folder: Folder) -> None:
    """Store the column with a row group for each shard."""
    size, schema = len(shards(len(column))[0]), pa.schema({"text": pa.large_string()})
    with folder.writing("texts.parquet") as path, pq.ParquetWriter(path, schema) as writer:
        held = schema.empty_table()
        for text in column.each(_texts):
            held = pa.concat_tables([held, pa.table([text], schema=schema)])
            while len(held) >= size:
                writer.write_table(held[:size], size)
                held = held[size:]
        if len(held):
            writer.write_table(held, size)


def _texts(cells: Cells) -> pa.Array:
    return as_text(cells.trimmed(), "text").fill_null("")


def embed(model: str, texts: Folder, rows: int, executor: Executor, folder: Folder) -> None:
    """Store a unit vector for each text that `write_texts` stored."""
    try:
        fill(
            executor,
            "preprocess",
            "embedding text",
            partial(_shard, model, texts, rows),
            rows,
            folder,
        )
    finally:
        _load.cache_clear()


def _shard(model: str, texts: Folder, rows: int, shard: range) -> dict[str, np.ndarray]:
    group = pq.ParquetFile(texts.local("texts.parquet")).read_row_group(shards(rows).index(shard))
    return {ARRAY: embedded(model, group["text"].combine_chunks())}


def embedded(model: str, texts: pa.Array) -> np.ndarray:
    distinct = texts.dictionary_encode()
    vectors = _load(model).encode(
        distinct.dictionary.to_pylist(), normalize_embeddings=True, show_progress_bar=False
    )
    return vectors[distinct.indices.to_numpy()].astype(np.float32)


@lru_cache(maxsize=1)
def _load(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise InputError(
            "data.nodes.text_model needs sentence-transformers.\n"
            'Install the extra "text" of transgnn-pipeline, on every node of a cluster.'
        ) from None
    try:
        return SentenceTransformer(model, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"data.nodes.text_model: {model} cannot be loaded ({cause}).\n"
            "Name a model with safetensors weights on the Hugging Face Hub, or its absolute path."
        ) from None
