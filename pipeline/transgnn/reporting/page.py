"""Write a run's report: one HTML file without scripts, which loads nothing."""

import os
from pathlib import Path
from typing import Any

import jinja2

from transgnn.errors import InputError
from transgnn.execution.budget import size_text
from transgnn.reporting.files import DIAGNOSTICS, PAGE
from transgnn.reporting.verdict import shortfall, verdict
from transgnn.storage.artifact import check_format
from transgnn.storage.folder import Folder
from transgnn.train.history import Lines, read_history

MAX_POINTS, MAX_CURVES = 300, 6


def report(run: str | os.PathLike[str]) -> str:
    """Write report.html in a run's folder from the results there, and return its path."""
    url = os.fspath(run)
    top = Folder(url if "://" in url else str(Path(url).expanduser().absolute()))
    if not (top.exists(DIAGNOSTICS) and top.exists("metrics.json")):
        raise InputError(f"{url} holds no exported run.\nRun `transgnn export` on it first.")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["size"] = size_text
    try:
        found, metrics = top.read_json(DIAGNOSTICS), top.read_json("metrics.json")
        check_format("diagnostics", found["format"], top / DIAGNOSTICS)
        curves, name = _curves(read_history(top)), top.url.rstrip("/").rpartition("/")[2]
        problem = shortfall(metrics, found.get("balanced", False))
        text = templates.get_template("page.html").render(
            found,
            metrics=metrics,
            curves=curves,
            name=name,
            shortfall=problem,
            verdict=verdict(metrics),
        )
    except (ValueError, KeyError, TypeError, jinja2.UndefinedError):
        raise InputError(
            f"the results in {url} are damaged.\nRemove {DIAGNOSTICS}, and export the run again."
        ) from None
    top.write_text(PAGE, text)
    return str(top / PAGE)


def _curves(history: Lines) -> list[dict[str, Any]]:
    """Return each curve's points in a unit square, with y downwards."""
    names = [name for name in (history or [{}])[0] if name == "loss" or name.startswith("val_")]
    if "val_accuracy" in names:  # which it equals
        names = [name for name in names if name != "val_micro_f1"]
    lines, curves = history[:: -(-len(history) // MAX_POINTS) or 1] + history[-1:], []
    for name in names[:MAX_CURVES]:
        pairs = [(line["epoch"], line[name]) for line in lines if name in line]
        low, high, last = min(y for _, y in pairs), max(y for _, y in pairs), pairs[-1][0]
        points = [((x - 1) / max(last - 1, 1), (high - y) / (high - low or 1)) for x, y in pairs]
        curves.append({"name": name, "low": low, "high": high, "last": last, "points": points})
    return curves
