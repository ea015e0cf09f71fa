"""Links with a direction or a type: a source's embedding is turned, to meet the target's."""

from functools import partial

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn
from torch.nn import functional

from transgnn.config.spec import TaskSpec
from transgnn.graph.split import Split
from transgnn.graph.store import Graph, GraphFacts
from transgnn.kernels.turning import turn
from transgnn.tasks.link import CHUNK, Link
from transgnn.tasks.triples import Triples

STEP = 0.03  # by which an angle may move at a time, whatever the rate of the other weights
REVERSAL = 0.5  # the weight of the loss that ranks an edge above its reverse
MAX_PAIRS, QUICK_PAIRS = 2**30, 2**24  # that are scored for the filtered ranks


class RelatedLink(Link):
    """RotatE (Sun et al. 2019) or DistMult (Yang et al. 2015), on unit vectors."""

    gain: Tensor

    def __init__(self, settings: TaskSpec, facts: GraphFacts) -> None:
        super().__init__(settings, facts)
        self.rotates = settings.score == "rotate"
        self.register_buffer("gain", torch.tensor(STEP / settings.rate))
        shape, widest = (
            (max(len(facts.edge_types), 1), settings.width),
            torch.pi if self.rotates else 1,
        )
        self.angles = nn.Parameter(torch.empty(shape).uniform_(-widest, widest) / self.gain)
        if len(facts.edge_types) > 1:
            self.monitor = "filtered_mrr"

    def factors(self) -> Tensor:
        """Return those of `turn`, for each type."""
        angles = self.gain * self.angles
        if not self.rotates:
            return torch.stack([angles.cos(), torch.zeros_like(angles)], 1)
        angles = (angles - angles.flip(1)) / 2
        return torch.stack([angles.cos(), angles.sin()], 1)

    def related_loss(self, outputs: Tensor, known: Tensor, types: Tensor) -> Tensor:
        """Where an edge's reverse is one too, their two terms only draw the scores together."""
        sources, targets, negatives = outputs.split([len(types), len(types), known.shape[1]])
        factors = self.factors().index_select(0, types)
        turned = turn(sources, factors)
        loss = self.loss(torch.cat([turned, targets, negatives]), known)
        if not self.rotates:
            return loss
        lead = (turned * targets - turn(targets, factors) * sources).sum(1)
        return loss + REVERSAL * functional.softplus(-lead / self.settings.temperature)

    @torch.no_grad()
    def scores(self, graph: Graph, embeddings: Tensor, pairs: Tensor) -> ndarray:
        types = Triples(graph).one_type(pairs[:, :2].cpu().numpy())
        return self._scores(embeddings, pairs, types)

    @torch.no_grad()
    def rank(
        self, graph: Graph, part: Split, embeddings: Tensor | None, quick: bool = False
    ) -> dict[str, float]:
        found = super().rank(graph, part, embeddings, quick)
        if embeddings is None or not found or (quick and self.monitor in found):
            return found
        known = Triples(graph)
        triples = known.held_out(part, QUICK_PAIRS if quick else MAX_PAIRS)
        found |= known.filtered(triples, partial(self._against, embeddings))
        one_way = triples[~known.are_true(triples[:, [1, 0, 2]])]
        if self.rotates and len(one_way):
            pairs, types = torch.from_numpy(one_way[:, :2]).to(embeddings.device), one_way[:, 2]
            there, back = (self._scores(embeddings, x, types) for x in (pairs, pairs.flip(1)))
            found["direction"] = float((np.sign(there - back).mean() + 1) / 2)
        return found

    def _queries(self, embeddings: Tensor, sources: Tensor, types: ndarray) -> Tensor:
        x = functional.normalize(embeddings[sources].float())
        return turn(x, self.factors()[torch.from_numpy(types).to(self.angles.device)].to(x.device))

    def _scores(self, embeddings: Tensor, pairs: Tensor, types: ndarray) -> ndarray:
        found, size = [], CHUNK // pairs.shape[1]
        for at, some in enumerate(pairs.split(size)):
            queries = self._queries(embeddings, some[:, 0], types[at * size : (at + 1) * size])
            targets = functional.normalize(embeddings[some[:, 1:].reshape(-1)].float())
            found.append(
                (targets.view(len(some), -1, queries.shape[1]) @ queries[:, :, None]).cpu()
            )
        return torch.cat(found)[:, :, 0].numpy()

    def _against(self, embeddings: Tensor, triples: ndarray, nodes: range) -> ndarray:
        sources = torch.from_numpy(triples[:, 0].copy()).to(embeddings.device)
        targets = functional.normalize(embeddings[nodes.start : nodes.stop].float())
        return (self._queries(embeddings, sources, triples[:, 2].copy()) @ targets.T).cpu().numpy()
