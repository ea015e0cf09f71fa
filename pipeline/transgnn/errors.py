"""The errors that reach users as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A mistake in the input or the config. The message names the place and the cure."""


class RunError(Exception):
    """A run cannot go on although its input is right, as on a full disk."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice nearest to `word`, or else lists the choices."""
    known = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(word.lower(), known, n=1):
        return f'Did you mean "{known[near[0]]}"?'
    shown = ", ".join(list(known.values())[:20])
    return f"Choose from: {shown}{', ...' if len(known) > 20 else ''}."
