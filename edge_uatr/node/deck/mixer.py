"""Finding automatic gain control in a sound card's mixer. It flattens the rise in level by which a ship is found."""

import re
import subprocess

from edge_uatr.node.deck.findings import Results

GAIN_CONTROL = re.compile(r"Auto(matic)?[ _]?(Gain|Level)|\bAGC\b|\bALC\b", re.IGNORECASE)


def check_mixer(device_name: str) -> Results:
    """Only a card that ALSA numbers has a mixer. PortAudio ends its name with that number, as in `(hw:2,0)`."""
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
    """From what `amixer contents` prints: each such control's number, its name, and the value that turns it off."""
    found = []
    for number, name, rest in re.findall(
        r"^numid=(\d+),iface=\w+,name='([^\n]*)'[^\n]*\n((?: .*\n?)*)", contents, re.M
    ):
        if not (GAIN_CONTROL.search(name) and (values := re.search(r": values=(\S+)", rest))):
            continue
        # A control is a switch, or a list of modes of which one is "Off". A number only tunes it.
        off_item = re.search(r"Item #(\d+) '(?:Off|Disabled?|None)'", rest, re.IGNORECASE)
        off = "off" if "type=BOOLEAN" in rest else off_item[1] if off_item else None
        if off and set(values[1].split(",")) != {off}:
            found.append((int(number), name, off))
    return found
