"""Asking the kernel about a sound card that PortAudio does not list. PortAudio lists only cards that it can open."""

import re
from contextlib import suppress
from pathlib import Path

ASOUND = Path("/proc/asound")


def why_unavailable(wanted: str) -> str | None:
    """Return why the input whose name contains `wanted` cannot be opened, or None if the kernel has no such input."""
    with suppress(OSError):
        cards = dict(re.findall(r"^ *(\d+) \[.*?\]: .*? - (.*)", (ASOUND / "cards").read_text(errors="replace"), re.M))
        for pcm in sorted(ASOUND.glob("card[0-9]*/pcm*c")):
            info = dict(re.findall(r"^(\w+): (.*)", (pcm / "info").read_text(errors="replace"), re.M))
            # The name is built as PortAudio builds it, because that is the name in the config.
            name = f"{cards.get(info.get('card'))}: {info.get('name')} (hw:{info.get('card')},{info.get('device')})"
            if wanted.casefold() not in name.casefold():
                continue
            if owner := re.search(r"owner_pid *: (\d+)", "".join(p.read_text() for p in pcm.glob("sub*/status"))):
                return (
                    f'"{name}" is busy: process {owner[1]} is recording from it. Stop that, or the edge-uatr service.'
                )
            return f'"{name}" is there, but cannot be opened. Is this user in the group "audio"?'
    return None
