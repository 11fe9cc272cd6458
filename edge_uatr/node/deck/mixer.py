"""Finding out whether a sound card's automatic gain control is on.

Such a control flattens the rise in level by which the node finds a ship.
"""

import re
import subprocess

from edge_uatr.node.deck.findings import Results

GAIN_CONTROL = re.compile(r"Auto(matic)?[ _]?(Gain|Level)|\bAGC\b|\bALC\b", re.IGNORECASE)
"""This pattern matches the names that sound cards give to their automatic gain or level control."""


def check_mixer(device_name: str) -> Results:
    """Fail each automatic gain control that is on, with the command that turns it off.

    Only a hardware card has a mixer. PortAudio ends the name of such a card with its ALSA number, as in `(hw:2,0)`, and
    any other device is skipped.
    """
    if not (card := re.search(r"\(hw:(\d+),\d+\)$", device_name)):
        return
    try:
        asked = subprocess.run(["amixer", "-c", card[1], "contents"], capture_output=True, timeout=10, check=True)
    except OSError, subprocess.SubprocessError:
        yield (
            "warn",
            "cannot ask the mixer whether automatic gain control is on. Install amixer: apt install alsa-utils",
        )
        return
    controls = active_gain_controls(asked.stdout.decode(errors="replace"))
    for number, name, off in controls:
        remedy = f"amixer -c {card[1]} cset numid={number} {off} && sudo alsactl store"
        yield "FAIL", f'"{name}" is on, which hides the rise of a ship and spoils every level. Run: {remedy}'
    if not controls:
        yield "ok", "no automatic gain control is on."


def active_gain_controls(contents: str) -> list[tuple[int, str, str]]:
    """Find the automatic gain controls that are on, in the output of `amixer contents`.

    Return each control's number, its name, and the value that turns it off.
    """
    found = []
    for number, name, rest in re.findall(
        r"^numid=(\d+),iface=\w+,name='([^\n]*)'[^\n]*\n((?: .*\n?)*)", contents, re.M
    ):
        if not (GAIN_CONTROL.search(name) and (values := re.search(r": values=(\S+)", rest))):
            continue
        # A control that can be turned off is a switch, or a list of modes of which one is "Off". A control whose value
        # is a number only tunes the gain control, and is skipped.
        off_item = re.search(r"Item #(\d+) '(?:Off|Disabled?|None)'", rest, re.IGNORECASE)
        off = "off" if "type=BOOLEAN" in rest else off_item[1] if off_item else None
        if off and set(values[1].split(",")) != {off}:
            found.append((int(number), name, off))
    return found
