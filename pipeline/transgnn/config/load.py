"""Read a config from YAML and `key=value` overrides, and explain what is wrong with it."""

import copy
import os
import posixpath
import re
import reprlib
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from transgnn.config.baseline import add_baseline
from transgnn.config.parsing import parse
from transgnn.config.schema import Config
from transgnn.config.section import IsPath, Section, dump
from transgnn.config.stored import is_run_folder, own_output, reopen, reopen_search
from transgnn.errors import InputError, suggestion
from transgnn.monitor.progress import say

Source = Config | Mapping[str, Any] | str | os.PathLike[str] | None

RECIPES = Path(__file__).parents[1] / "recipes"
SECRET_IN_URL = re.compile(
    r"://[^/@:]*:[^@]*@|[?&](x-\w+-)?sig(nature)?=|(^|[?& ])(ssl)?password *=", re.IGNORECASE
)
ANY_NAME = "NAME"  # in the key of a setting that each table of a database has
_SHORT = reprlib.Repr()
_SHORT.maxstring = 200


def load_config(source: Source = None, *overrides: str) -> Config:
    """Return the config in `source` with `overrides`, such as "train.lr=0.01", applied.

    `source` is a YAML file, a run's folder, a recipe's name, a mapping, a `Config`, None, or the
    first override.
    Relative paths in a file are relative to that file, and others to the working folder.
    """
    return load_over({}, source, overrides)


def load_over(defaults: Mapping[str, Any], source: Source, overrides: Sequence[str]) -> Config:
    """Like `load_config`, with `defaults` for top-level settings that are given nowhere."""
    origin, is_stored = "", False
    if isinstance(source, str) and re.match(r"[^/=]*=", source) and not Path(source).exists():
        overrides, source = [source, *overrides], None
    overridden = [override.partition("=")[0] for override in overrides]
    if isinstance(source, Config):
        tree = dump(source)
    elif source is None or isinstance(source, Mapping):
        tree = copy.deepcopy(dict(source or {}))
    else:
        tree, origin, is_stored = _read(os.fspath(source), "output" in overridden)
    if is_stored and "samples.k" in overridden:
        reopen_search(tree)
    for override in overrides:
        _override(tree, override)
    _anchor_paths(tree, Config, str(Path.cwd()))
    notes: list[str] = []
    while True:
        try:
            config = Config.model_validate({**defaults, **tree})
            break
        except ValidationError as error:
            if not (is_stored and overrides and (note := reopen(tree, error, overrides))):
                raise InputError(_explain(error, origin, overridden)) from None
            notes.append(f"{origin}: {note}")
    for note in notes:
        say(note)
    return config


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(dump(config), sort_keys=False, allow_unicode=True)


def settings(section: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield the dotted key and the description of every setting."""
    for name, field in section.model_fields.items():
        if inner := _section_of(field):
            yield from settings(inner, f"{prefix}{name}." + f"{ANY_NAME}." * _is_by_name(field))
        else:
            yield prefix + name, field


def takes_fractions(key: str) -> bool:
    return any(float in _parts(field.annotation) for name, field in settings() if name == key)


def _read(source: str, has_output: bool) -> tuple[dict[str, Any], str, bool]:
    """Return the settings, the file's name for messages, and whether a run wrote that file."""
    from transgnn.storage.folder import Folder

    recipes = {file.stem: file for file in RECIPES.glob("*.yaml")}
    if source in recipes and not Path(source).exists():
        tree = parse(recipes[source].read_bytes())
        _anchor_paths(tree, Config, str(Path.cwd() / "conf"))  # as if this were a checkout
        return tree, source, False
    source = _located(source, str(Path.cwd()), "the config's URL")
    parent, _, name = source.rpartition("/")
    origin = source
    try:
        is_run = Folder(source).exists("config.yaml") if "://" in source else Path(source).is_dir()
        base, name = (source, "config.yaml") if is_run else (parent or "/", name)
        origin = f"{base}/{name}".removeprefix(f"{Path.cwd()}/")
        tree = parse(Folder(base).read_bytes(name))
    except OSError as error:
        raise InputError(
            f"{origin} cannot be read ({error.strerror or error}).\n"
            "Name a YAML file, a run's folder or a recipe; `transgnn example` writes a config."
        ) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or "this is not text"
        raise InputError(f"{origin}{line}: {problem}.\nCorrect the YAML.") from None
    if not isinstance(tree, dict | None):
        raise InputError(
            f"{origin} is not a config.\nIt must hold lines such as `output: runs/first`."
        )
    tree = tree or {}
    _anchor_paths(tree, Config, base)
    if is_stored := name == "config.yaml" and is_run_folder(base):
        add_baseline(tree)
        tree["output"] = base if is_run or has_output else own_output(tree.get("output"), base)
    return tree, origin, is_stored


def _override(tree: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f'"{override}" is not a setting.\nWrite key=value, as in train.lr=0.01.')
    value: Any = text
    if text[:1] in ("[", "{") or text in ("null", "~", ""):
        try:
            value = parse(text)
        except yaml.YAMLError as error:
            problem = getattr(error, "problem", "it is not text")
            raise InputError(
                f"{key}: {_SHORT.repr(text)} is not a complete list or mapping ({problem}).\n"
                'Quote it for the shell, as in "loader.fanout=[10, 10]".'
            ) from None
    *parents, last = key.split(".")
    if key.startswith(("data.nodes.kinds.", "data.edges.kinds.")):  # a column's name may hold a dot
        *parents, last = key.split(".", 3)
    while parents:
        name = parents.pop(0)
        if isinstance(tree.get(name), list) and tree[name]:
            tree = _one_of(tree[name], parents, f"{key}: {name}")
            continue
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    if isinstance(value, dict) and isinstance(tree.get(last), dict):
        value = tree[last] | value
    tree[last] = value


def _one_of(tables: list[Any], names: list[str], place: str) -> dict[str, Any]:
    """Return the table that the first of `names` picks, by type or number, and remove that name."""
    if not all(isinstance(table, dict) for table in tables):
        raise InputError(f"{place} is a list.\nChange it in the file, or set it whole.")
    for at, table in enumerate(tables):
        if names and names[0] in (table.get("type"), str(at + 1)):
            names.pop(0)
            return table
    if len(tables) == 1:
        return tables[0]
    raise InputError(
        f"{place} is a list of tables.\nPick one by its type or its number from 1, as in "
        "data.nodes.1.path=..., or set the list whole."
    )


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts(argument)


def _section_of(field: FieldInfo) -> type[Section] | None:
    for part in _parts(field.annotation):
        if isinstance(part, type) and not typing.get_origin(part) and issubclass(part, Section):
            return part
    return None


def _is_by_name(field: FieldInfo) -> bool:
    return typing.get_origin(field.annotation) is dict


def _located(path: str, base: str, key: str) -> str:
    """Return `path`, which may be relative to `base`, as an absolute path or a URL."""
    if SECRET_IN_URL.search(unquote(path)):  # a config is written to the run, and paths to logs
        raise InputError(
            f"{key} holds a password or a signature.\n"
            "Remove it, and give the nodes credentials, as in PGPASSWORD or AWS_SECRET_ACCESS_KEY."
        )
    path = path.removeprefix("file://")
    if "://" in path:
        return path.rstrip("/")
    if "://" in base and not Path(path).expanduser().is_absolute():
        protocol, _, folder = base.partition("://")
        return f"{protocol}://{posixpath.normpath(f'{folder}/{path}')}"
    return os.path.normpath(Path(base, Path(path).expanduser()))


def _anchor_paths(tree: dict[str, Any], section: type[Section], base: str) -> None:
    def anchor(path: Any) -> Any:
        if isinstance(path, list | tuple):
            return [anchor(item) for item in path]
        is_path = isinstance(path, str | os.PathLike)
        return _located(os.fspath(path), base, f"a URL in {name}") if is_path else path

    for name, field in section.model_fields.items():
        inner = _section_of(field)
        if inner and isinstance(tree.get(name), dict) and _is_by_name(field):
            tree[name] = {key: {} if x is None else x for key, x in tree[name].items()}
        elif inner and isinstance(tree.get(name), dict):
            _anchor_paths(tree[name], inner, base)
        elif inner and isinstance(tree.get(name), list):
            for table in filter(lambda table: isinstance(table, dict), tree[name]):
                _anchor_paths(table, inner, base)
        elif inner and name in tree and tree[name] is None:
            del tree[name]  # a heading with nothing under it
        elif name in tree and IsPath in (*field.metadata, *_parts(field.annotation)):
            tree[name] = anchor(tree[name])


def _explain(error: ValidationError, origin: str, overridden: list[str]) -> str:
    """Return one message, for the first setting that is wrong. Unknown keys come first."""
    known = dict(settings())
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    for problem in problems:
        problem["loc"] = tuple(part for part in problem["loc"] if not isinstance(part, int))
    first = problems[0]
    if first["loc"][:2] == ("data", "tables") and first["loc"][2:]:
        known = {x.replace(ANY_NAME, str(first["loc"][2])): field for x, field in known.items()}
    key = ".".join(map(str, first["loc"]))
    # Within a setting, pydantic's location goes on with union members.
    key = next((name for name in known if f"{key}.".startswith(f"{name}.")), key)
    given_here = any(f"{name}.".startswith(f"{key}.") for name in overridden)
    where = f"{origin}: " if origin and not given_here else ""
    below = [name for name in known if name.startswith(f"{key}.")]

    if first["type"] == "extra_forbidden":
        parent, _, word = key.rpartition(".")
        prefix = f"{parent}." if parent else ""
        siblings = [n.removeprefix(prefix).split(".")[0] for n in known if n.startswith(prefix)]
        elsewhere = [name for name in known if name.endswith(f".{word}")]
        elsewhere.sort(key=lambda name: ANY_NAME in name)
        hint = f'Did you mean "{elsewhere[0]}"?' if elsewhere else suggestion(word, siblings)
        return f'{where}"{key}" is not a setting.\n{hint}'
    if first["type"] == "missing":
        key = "data.edges.path" if key == "data" else key
        return f"{where}{key} is not set.\nAdd it to the config, or pass {key}=..."
    if not key or (below and first["type"] == "value_error"):
        return f"{where}{first['msg'].removeprefix('Value error, ')}."
    if below:
        return f"{where}{key} is a group of settings, not a value.\nSet one, such as {below[0]}."
    reasons = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        for problem in problems
        if ".".join(map(str, problem["loc"][: key.count(".") + 1])) == key
    )
    reason = ", or ".join(reasons)
    return (
        f"{where}{key} cannot be {_SHORT.repr(first['input'])}: {reason}.\n{known[key].description}"
    )
