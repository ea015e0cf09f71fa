"""The requests and replies, with their limits."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, model_validator

MAX_BYTES = 2**20
MAX_IDS, MAX_K, MAX_RESULTS = 1000, 1000, 100_000
MAX_NODES, MAX_EDGES, MAX_PAIRS, MAX_LISTED = 1000, 10_000, 1000, 50_000

Id = StrictStr | StrictInt
Row = dict[str, Any]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    nodes: Annotated[list[Row], Field(max_length=MAX_NODES)] = []
    """Rows of the run's node tables. They join the graph for this request alone."""
    edges: Annotated[list[Row], Field(max_length=MAX_EDGES)] = []
    """Likewise, of its edge tables."""

    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, given: Any) -> Any:
        """JSON can spell half a character."""
        try:
            json.dumps(given, ensure_ascii=False, default=repr).encode()
        except (UnicodeError, RecursionError):
            raise ValueError("it should be valid Unicode, and not deeply nested") from None
        return given


class OfNodes(Request):
    ids: Annotated[list[Id], Field(max_length=MAX_IDS)]
    type: StrictStr | None = None
    """The ids' node type, where several have them."""


class Search(OfNodes):
    k: Annotated[StrictInt, Field(ge=1, le=MAX_K)] = 10
    allowed: Annotated[list[Id], Field(max_length=MAX_LISTED)] | None = None
    """The only ids that may be offered."""
    excluded: Annotated[list[Id], Field(max_length=MAX_LISTED)] = []

    @model_validator(mode="after")
    def _is_small(self) -> "Search":
        if len(self.ids) * max(self.k, len(self.allowed or ()) // 10) > MAX_RESULTS:
            raise ValueError(
                f"ids times k, or a tenth of allowed, should be at most {MAX_RESULTS:,}"
            )
        return self


class Recommend(Search):
    relation: StrictStr | None = None
    """The edges' type, for links. By default each target's best."""


class Score(Request):
    pairs: Annotated[list[Row], Field(max_length=MAX_PAIRS)]
    """Each has a `source` and a `target`, and perhaps a time, a type and the edges' features."""


class Embedded(BaseModel):
    id: Id
    embedding: list[float]


class Predicted(BaseModel):
    """With several label columns, each key but `id` starts with a column's name."""

    id: Id
    prediction: Any = None
    score: float | list[float] | None = None
    probability: float | None = None


class Match(BaseModel):
    id: Id
    neighbor: Id
    score: float


class Scored(BaseModel):
    source: Id
    target: Id
    score: float | list[float] | None = None


class Reply(BaseModel):
    unknown: list[Id | float]
    """The ids that the graph lacks. The rest are answered."""


class Embeddings(Reply):
    results: list[Embedded]


class Predictions(Reply):
    results: list[Predicted]


class Matches(Reply):
    results: list[Match]


class Scores(Reply):
    results: list[Scored]


class Problem(BaseModel):
    error: str


ROUTES: dict[str, tuple[type[Request], type[Reply], str]] = {
    "embed": (OfNodes, Embeddings, "The nodes' embeddings"),
    "predict": (OfNodes, Predictions, "The nodes' labels"),
    "similar": (Search, Matches, "The nearest nodes of the same type"),
    "recommend": (Recommend, Matches, "The best items or targets"),
    "score": (Score, Scores, "The scores of pairs"),
}
