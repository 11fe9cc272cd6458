"""The one error that users are meant to see."""

from collections.abc import Iterable


class UatrError(Exception):
    """An error that the user can put right. The message names the cause and the remedy."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest of the `known` words, or lists them all if none is near."""
    import difflib

    known = list(known)
    if nearest := difflib.get_close_matches(word.lower(), known, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Known: {', '.join(known)}."
