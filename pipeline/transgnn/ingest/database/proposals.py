"""Guess the keys and times that a database does not declare, from names and values."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from transgnn.config.data import Data
from transgnn.ingest.columns.choice import words_of
from transgnn.ingest.database.catalog import Copied
from transgnn.ingest.database.layout import Laid, lay_out
from transgnn.ingest.database.workspace import Workspace, workspace
from transgnn.storage.artifact import Facts
from transgnn.storage.folder import Folder

KEY_WORDS = {"id", "key", "code", "no", "nr", "number", "uuid", "guid", "sku", "fk", "pk"}
OF_ITSELF = {"parent", "manager", "boss", "supervisor", "referrer", "reports", "referred", "reply"}
EPOCHS = {"time", "timestamp", "ts", "at"}
BEGINS = {"created", "creation", "placed", "joined", "signup", "registered", "start", "opened"}
# Such a date is of something else than the row's coming, or is filled in later.
NO_BEGINNING = re.compile(
    r"birth|dob|born|updat|modif|chang|edit|last|latest|due|requir|ship|deliver|end|expir|until"
    r"|delet|cancel|clos|churn|next|left|paid|return"
)
NAMED, UNNAMED = (
    0.5,
    0.98,
)  # of a column's values that must match, with its table's name and without
COVERED = 0.5  # of the rows that are referred to, without that name


def propose(data: Data, copy: Folder, catalog: list[Copied], budget: int) -> Facts:
    """Return `tables`, as `data.tables` takes them, and `yaml` with the rows that each matches."""
    with workspace(copy, budget) as space:
        tables = lay_out(data, catalog).tables
        found = _Proposer(space, tables).proposals()
    lines = ["data:", "  tables:"] * bool(found)
    proposed: Facts = {}
    for name, own in found.items():
        lines.append(f"    {_scalar(name)}:")
        settings = proposed[name] = {}
        for x in own:
            if x.setting != "references":
                settings[x.setting] = x.value
                lines.append(f"      {x.setting}: {_scalar(x.value)}  # {x.evidence}")
                continue
            lines += ["      references:"] * ("references" not in settings)
            settings.setdefault("references", {})[x.column] = x.value
            lines.append(f"        {_scalar(x.column)}: {_scalar(x.value)}  # {x.evidence}")
    return {"tables": proposed, "yaml": "\n".join(lines)}


def _scalar(value: str | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_scalar, value))}]"
    is_plain = re.fullmatch(r"(?!(?i:null|yes|no|on|off|true|false)$)[A-Za-z_]\w*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=not value.isprintable())


def _singular(name: str) -> list[str]:
    return [
        re.sub(r"ie$", "y", re.sub(r"(?<=ss|us)es$|(?<![su])s$", "", x)) for x in words_of(name)
    ]


def _names(column: str, table: Laid) -> bool:
    """Whether it is called as `user_id`, `userid`, `buyer_user_id` or `user` is for `users`."""
    stem, words = _singular(table.name), _singular(column)
    stem = stem[stem[:1] in (["tbl"], ["dim"], ["fact"]) :] or stem
    words = words[: -1 if words[1:] and words[-1] in KEY_WORDS else None]
    ends = ("".join(words[at:]) for at in range(len(words)))
    return bool(stem) and any(x in ("".join(stem), "".join(stem) + "id") for x in ends)


def _is_like_a_key(column: str) -> bool:
    return bool(KEY_WORDS & set(words_of(column)[-1:]))


@dataclass
class Proposal:
    setting: str
    value: str | list[str]
    evidence: str
    column: str = ""


@dataclass
class _Proposer:
    space: Workspace
    tables: list[Laid]

    def proposals(self) -> dict[str, list[Proposal]]:
        found: dict[Laid, list[Proposal]] = {table: [] for table in self.tables}
        for table in (x for x in self.tables if not x.key):
            found[table] += self._first_key(table, ([x] for x in self._key_columns(table)))
        for table, own in found.items():
            references = list(self._references(table))
            if not table.key and len(references) > 1:
                own += self._first_key(table, iter([[x.column for x in references]]))
            own += [*self._time(table), *references]
        return {table.name: own for table, own in found.items() if own}

    def _key_columns(self, table: Laid) -> list[str]:
        names = [x for x, holds in table.copied.columns.items() if holds in ("integers", "text")]
        own = [x for x in names if _is_like_a_key(x) and (_names(x, table) or not words_of(x)[1:])]
        own.sort(key=lambda x: words_of(x)[-1] != "id")
        first = [x for x in list(table.copied.columns)[:1] if x in names]
        is_text = [table.copied.columns[x] == "text" for x in first] == [True]
        return own + [x for x in first if is_text or _is_like_a_key(x) or x.lower().endswith("id")]

    def _first_key(self, table: Laid, candidates: Iterator[list[str]]) -> list[Proposal]:
        rows, view = table.copied.rows, self.space.view(table.copied)
        for names in candidates:
            key = self.space.key(table.copied, names, "t")
            if self.space.one(f"SELECT count(DISTINCT {key}) FROM {view} t") == rows:
                table.key = names
                return [
                    Proposal("key", names if names[1:] else names[0], f"all {rows:,} rows differ")
                ]
        return []

    def _references(self, table: Laid) -> Iterator[Proposal]:
        taken = {*(c for x in table.keys for c in x.columns), *table.roles.values(), table.time}
        taken |= {c for x in table.copied.references for c in x.columns}
        for column, holds in table.copied.columns.items():
            if column in taken or holds not in ("integers", "text"):
                continue
            parents = (x for x in self.tables if len(x.key) == 1)
            tried = (x for parent in parents if (x := self._try(table, column, parent)))
            if best := max(tried, key=lambda x: x[0], default=None):
                yield best[1]

    def _try(
        self, table: Laid, column: str, parent: Laid
    ) -> tuple[tuple[float, ...], Proposal] | None:
        """Small numbers match any key, so a name must speak for it too."""
        words, (target,) = _singular(column), parent.key
        is_named = _names(column, parent)
        is_named |= words == _singular(target) and bool(words[1:]) and [column] != table.key
        if [column] == table.key and (parent is table or _names(column, table) or not is_named):
            return None
        stem = "".join(_singular(parent.name))
        is_hinted = any(len(x) > 3 and stem.startswith(x) for x in words) and parent is not table
        is_own = parent is table and bool(OF_ITSELF & set(words_of(column)))
        is_text = parent.copied.columns[target] == table.copied.columns[column] == "text"
        if not (is_named or is_hinted or is_own or _is_like_a_key(column)):
            return None
        space, value = self.space, self.space.key(table.copied, [column], "t")
        on = space.matching(table.copied, [column], parent.copied, [target], "p")
        given, matched, reached = space.one(
            f"SELECT count({value}), count(p.row), count(DISTINCT p.row) "
            f"FROM {space.view(table.copied)} t LEFT JOIN {space.view(parent.copied)} p ON {on} "
            f"WHERE lower({value}::VARCHAR) NOT IN ('null', 'na', 'nan', 'none', '\\n')"
        )
        share, covered = matched / max(given, 1), reached / parent.copied.rows
        least = 0 if is_own or is_text else COVERED if is_hinted else (1 + COVERED) / 2
        if not (share >= NAMED if is_named else share >= UNNAMED and covered >= least):
            return None
        evidence = f"{matched:,} of {given:,} rows match"
        rank = (is_named * len(stem), is_hinted or is_own, share, covered)
        return rank, Proposal("references", parent.name, evidence, column)

    def _time(self, table: Laid) -> list[Proposal]:
        copied, found = table.copied, []
        for column, holds in () if table.time else copied.columns.items():
            words, sql = words_of(column), copied.sql(column)
            is_epoch = holds in ("integers", "numbers") and bool(EPOCHS & set(words[-1:]))
            if not (holds == "dates" or is_epoch) or any(map(NO_BEGINNING.match, words)):
                continue
            count, least = self.space.one(
                f"SELECT count({sql}), min(try_cast({sql}::VARCHAR AS DOUBLE)) "
                f"FROM {self.space.view(copied)}"
            )
            if count >= UNNAMED * copied.rows and (not is_epoch or (least or 0) > 1e8):
                is_named = bool({*BEGINS, *_singular(table.name)} & set(words))
                evidence = f"{count:,} of {copied.rows:,} rows have one"
                found.append(((is_named, count), Proposal("time", column, evidence)))
        return [max(found, key=lambda x: x[0])[1]] if found else []
