"""`rescore` for learned states, on the device that holds them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from transgnn.kernels.attend import attend
from transgnn.kernels.owner_products import owner_products
from transgnn.kernels.rescore import keep_best, table_products
from transgnn.kernels.table import Table

NONE = -(2**63)  # the rank key of a candidate that is dropped
LAST_ID = 2**31 - 1


@dataclass(frozen=True)
class States:
    rows: Tensor  # [nodes, width]; float32 on a CPU, where a `Remote` may stand in

    @cached_property
    def lengths(self) -> Tensor:
        return _lengths(self.rows)

    def cosines(self, nodes: Tensor, candidates: Tensor) -> Tensor:
        return self.products(nodes, candidates, True) / _lengths(self.rows[nodes])[:, None]

    def products(self, nodes: Tensor, candidates: Tensor, unit: bool = False) -> Tensor:
        """Return each node's row times those of its row of `candidates`; -inf where that is -1.

        With `unit`, the candidates' rows count as if their length were 1.
        """
        queries = self.rows[nodes]
        if not isinstance(self.rows, Tensor):
            found = owner_products(queries.numpy(), self.rows.array, candidates.numpy(), unit)
            return torch.from_numpy(found)
        if not queries.is_cuda:
            found = table_products(queries.numpy(), self.rows.numpy(), candidates.numpy(), unit)
            return torch.from_numpy(found)
        table = Table.of(candidates.int())
        scores = attend(self.rows[:, None], table, queries[:, None]).scores.view(candidates.shape)
        return scores / self.lengths[candidates] if unit else scores


def _lengths(rows: Tensor) -> Tensor:
    """A row of zeros counts as 1 long, so that it can be divided by that."""
    lengths = torch.linalg.vector_norm(rows, dim=1, dtype=torch.float32)
    return lengths.masked_fill_(lengths == 0, 1)


def best_plain(
    nodes: Tensor, candidates: Tensor, scores: Tensor, k: int, distinct: bool = False
) -> tuple[Tensor, Tensor]:
    """Return what `keep_best` does. One integer orders by the score, and then by the number."""
    bits = (scores + 0.0).view(torch.int32).long()  # the sum turns -0 into 0
    keys = ((bits ^ (bits >> 31 & LAST_ID)) << 32) + (LAST_ID - candidates.long())
    keys.masked_fill_((candidates < 0) | (candidates == nodes[:, None]), NONE)
    keys.masked_fill_(~(scores > -torch.inf), NONE)
    keys = functional.pad(keys, (0, k), value=NONE)
    if not distinct:
        keys = keys.sort().values
        keys[:, 1:].masked_fill_(keys[:, 1:] == keys[:, :-1], NONE)
    keys = keys.topk(k).values
    bits, dropped = keys >> 32, keys == NONE
    found = (bits ^ (bits >> 31 & LAST_ID)).int().view(torch.float32)
    numbers = (LAST_ID - (keys & LAST_ID)).int()
    return numbers.masked_fill_(dropped, -1), found.masked_fill_(dropped, -torch.inf)


def best(
    nodes: Tensor, candidates: Tensor, scores: Tensor, k: int, distinct: bool = False
) -> tuple[Tensor, Tensor]:
    """If `distinct`, no row has a candidate twice, which saves a GPU a sort."""
    if scores.is_cuda:
        return best_plain(nodes, candidates, scores, k, distinct)
    numbers, found = keep_best(nodes.numpy(), candidates.numpy(), scores.numpy(), k)
    return torch.from_numpy(numbers), torch.from_numpy(found)
