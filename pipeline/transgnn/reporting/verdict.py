"""Say how a run stands beside the simple methods."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

JUDGED = ("accuracy", "roc_auc", "r2", "recall")  # before any `@k`; higher is better


def verdict(metrics: Mapping[str, Any]) -> list[str]:
    """Take what metrics.json holds."""
    lines = []
    if found := metrics.get("comparison"):
        lead, noise = found["ours"] - found["theirs"], found["noise"]
        stands = "level with" if abs(lead) <= (noise or 0) else "ahead of" if lead > 0 else "behind"
        lines.append(
            f"{stands} the best baseline, {_named(found['baseline'])}: {found['part']} "
            f"{found['score']} {found['ours']:.4f} beside {found['theirs']:.4f}, a lead of "
            f"{lead:+.4f}" + (f" with a noise of {noise:.4f}" if noise is not None else "")
        )
    if shares := metrics.get("blend"):
        parts = (f"{name.replace('_', ' ')} {x:.0%}" for name, x in shares.items() if x >= 0.005)
        lines.append(f"validation chose a blend: {', '.join(parts)}")
    return lines


def shortfall(metrics: Mapping[str, Any], is_balanced: bool) -> str | None:
    """The first baseline needs no training, so even the network alone must beat it.

    A model with class weights, or a threshold, does not aim at accuracy.
    """
    judged: Sequence[str] = ["macro_f1", *JUDGED[1:]] if is_balanced else JUDGED
    judged = JUDGED[1:] if "threshold" in metrics else judged
    if "d2_absolute" in metrics.get("test", {}) | metrics.get("val", {}):  # it aims at the median
        judged = ["d2_absolute"]
    for baseline, scores in list(metrics.get("baselines", {}).items())[:1]:
        for own, part in product((metrics, metrics.get("network", metrics)), ("test", "val")):
            for name, ours in own[part].items():
                if name.partition("@")[0] in judged and ours <= scores[part].get(name, -1e300):
                    alone = "" if own is metrics else " without calibration or a blend"
                    return _no_better(baseline, part, name + alone, ours, scores[part][name])
    found = metrics.get("comparison")
    if found and found["ours"] < found["theirs"] - (found["noise"] or 0):
        return _no_better(*(found[key] for key in ("baseline", "part", "score", "ours", "theirs")))
    return None


def _no_better(baseline: str, part: str, score: str, ours: float, theirs: float) -> str:
    return (
        f"the model is no better than the baseline {_named(baseline)}: its {part} {score} is "
        f"{ours:.4f}, and the baseline's {theirs:.4f}."
    )


def _named(baseline: str) -> str:
    return '"' + baseline.replace("_", " ") + '"'
