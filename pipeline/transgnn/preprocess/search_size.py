"""Which searches are small enough to be exact. Naming an artifact needs it, so it loads nothing."""

from transgnn.graph.store import GraphFacts

ALWAYS_EXACT = 25_000  # nodes
EXACT_PRODUCTS = 2e11  # multiplications, some seconds' work
GPU_SPEED = 500  # about how many times as many a GPU does
STRUCTURAL_WIDTH = 128
# A search in float16 on a GPU is quadratic; beyond these an index is faster.
GPU_NODES, GPU_WIDTH, GPU_K = 20_000_000, 256, 128


def key_width(facts: GraphFacts) -> int:
    return facts.num_features or STRUCTURAL_WIDTH


def is_small(num_nodes: int, width: int, speed: float = 1) -> bool:
    return num_nodes <= ALWAYS_EXACT or num_nodes**2 * max(width, 64) <= speed * EXACT_PRODUCTS


def is_minor(span: range, facts: GraphFacts) -> bool:
    """An index that suits the large types cannot be trained on a small one."""
    return len(span) <= min(ALWAYS_EXACT, facts.num_nodes - 1)


def may_suit_gpu(facts: GraphFacts, span: range, k: int) -> bool:
    fits = len(span) <= GPU_NODES and key_width(facts) <= GPU_WIDTH and 0 < k <= GPU_K
    return fits and not (facts.sparse or is_small(len(span), key_width(facts)))
