"""The digests of a store's arrays, on which later stages and saved models depend."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from transgnn.execution.shards import shards
from transgnn.graph.store import GraphFacts, digest
from transgnn.ingest.workers import Workers
from transgnn.storage.folder import Folder
from transgnn.storage.parts import HEADER_BYTES, Part, as_bytes, parts_of

BLOCK_BYTES = 2**26  # part of the format: where an array's parts end changes no digest
OF_BLOCKS = "p"  # begins the digest of a store in parts


def digests_of(
    workers: Workers,
    folder: Folder,
    groups: Mapping[str, Sequence[str | np.ndarray]],
    num_nodes: int,
    trained: GraphFacts | None,
) -> dict[str, str]:
    """Return a digest for each group of stored arrays, which small ones in memory may join.

    A store in parts is hashed block by block. One for a model is hashed as the model's was, so that
    the same graph is recognised wherever it lies.
    """
    in_blocks = folder.is_remote and len(shards(num_nodes)) > 1
    if trained:
        in_blocks = trained.digests["edges"].startswith(OF_BLOCKS)
    if not in_blocks:
        found = workers.each("hashing", partial(_whole, folder), list(groups.values()))
        return dict(zip(groups, found, strict=True))
    names = {x for group in groups.values() for x in group if isinstance(x, str)}
    parts = {name: parts_of(folder, name) for name in names}
    blocks = [(name, block) for name in names for block in _blocks(parts[name])]
    texts = {name: _form(parts[name]) for name in names}
    hashed = workers.each("hashing", _of_block, [block for _, block in blocks])
    for (name, _), text in zip(blocks, hashed, strict=True):
        texts[name] += text

    def joined(group: Sequence[str | np.ndarray]) -> str:
        text = " ".join(texts[x] if isinstance(x, str) else digest(x) for x in group)
        return OF_BLOCKS + hashlib.sha256(text.encode()).hexdigest()[:16]

    return {key: joined(group) for key, group in groups.items()}


def _form(parts: list[Part]) -> str:
    return f"{parts[0].dtype}{(sum(part.shape[0] for part in parts), *parts[0].shape[1:])}"


def _whole(folder: Folder, group: Sequence[str | np.ndarray]) -> str:
    """Return what `digest` does, without a copy of a remote array."""
    if not folder.is_remote:
        return digest(*(folder.array(x) if isinstance(x, str) else x for x in group))
    state = hashlib.sha256()
    for array in group:
        if isinstance(array, str):
            state.update(_form(parts := parts_of(folder, array)).encode())
            for part in parts:
                state.update(as_bytes(part.read()))
        else:
            state.update(f"{array.dtype}{array.shape}".encode() + as_bytes(array))
    return state.hexdigest()[:16]


def _blocks(parts: list[Part]) -> Iterator[list[Part]]:
    """Yield the stretches of bytes that make up each block."""
    block, room = [], BLOCK_BYTES
    for part in parts:
        start = HEADER_BYTES if part.offset is None else part.offset
        stop = start + part.nbytes
        while size := min(room, stop - start):
            block.append(replace(part, dtype=np.dtype(np.uint8), shape=(size,), offset=start))
            start, room = start + size, room - size
            if not room:
                yield block
                block, room = [], BLOCK_BYTES
    if block:
        yield block


def _of_block(block: list[Part]) -> str:
    state = hashlib.sha256()
    for stretch in block:
        state.update(stretch.read().data)
    return state.hexdigest()
