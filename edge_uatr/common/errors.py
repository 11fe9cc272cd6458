"""The one error that users are meant to see."""

from collections.abc import Iterable


class UatrError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the `known` words, or all of them if none is near."""
    import difflib

    known = list(known)
    if nearest := difflib.get_close_matches(word.lower(), known, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Known: {', '.join(known)}."
