"""What sets a run's own config.yaml apart: it can move, and the run chose some of its values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from transgnn.config.schema import Config
from transgnn.errors import InputError
from transgnn.storage.folder import Folder

# Of these settings, a run fills in those that are `auto`.
CHOSEN = re.compile(
    r"\b(features|samples|encodings|model|loader|train|task(?=\.score))\.(?!backend)([a-z_]+)"
)


def is_run_folder(url: str) -> bool:
    """Without its run.json, a copy must still not write to the original that its config names."""
    top = Folder(url)
    is_model = re.compile(r"model-[0-9a-f]{16}").fullmatch
    return top.exists("run.json") or any(map(is_model, (top / "artifacts").names()))


def own_output(named: Any, folder: str) -> Any:
    """Return the output of the config.yaml in a run's `folder`: that, unless it was edited."""
    written = None
    with suppress(OSError, InputError, ValueError, AttributeError):  # refused where it is used
        written = Folder(folder).read_json("run.json").get("output")
    if named in (None, folder, written):
        return folder
    if written is None:
        raise InputError(
            f"{folder}/config.yaml lies in a run's folder, but names the output {named}.\n"
            f"To go on with that run, give {folder} as the config. Otherwise pass output=FOLDER."
        )
    return named


def reopen_search(tree: dict[str, Any]) -> None:
    """Give the default model its Transformer layer again, if the run skipped the search."""
    samples, model = tree["samples"], tree["model"]
    are_groups = isinstance(samples, dict) and isinstance(model, dict)
    if are_groups and (str(samples["k"]), model["order"]) == ("0", "none"):
        samples["near"] = model["order"] = "auto"


def reopen(tree: dict[str, Any], error: ValidationError, overrides: Sequence[str]) -> str | None:
    """Set back to `auto` a stored value that conflicts with an override, and say so.

    A message about a conflict names its settings, the one that can give way first.
    """
    first = error.errors()[0]
    if first["loc"]:  # one value is wrong by itself
        return None
    for section, name in CHOSEN.findall(first["msg"]):
        is_given = re.compile(rf"{section}(\.{name}=|=.*\b{name}\s*:)", re.DOTALL).match
        values, default = tree.get(section, {}), getattr(Config.model_fields[section].default, name)
        if default == "auto" != values.get(name, "auto") and not any(map(is_given, overrides)):
            was, values[name] = values[name], "auto"
            if tree.get("model", {}).get("order") == "last":  # as `auto` chose it, with the bypass
                tree["model"]["order"] = "auto"
            return f"{section}.{name}={was} does not suit the new settings, so it is chosen anew"
    return None
