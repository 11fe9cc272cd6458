"""The child process that holds the sound card.

When a card freezes, every PortAudio call hangs, even the ones that close it, and a card that is plugged
in late is seen only by a fresh PortAudio. So the card lives in a process that can be killed and started
again. It imports neither NumPy nor typing, to stay small. It writes one line of JSON, then blocks: a `HEADER` and
`BLOCK_S` of interleaved float32.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import struct
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BLOCK_S = 0.5
HEADER = struct.Struct("=d?7x")
"""The monotonic time of the block's last sample, and whether audio was lost before it."""

ORPHAN_TIMEOUT_S = 30


def forget_codec_plugins() -> None:
    """PortAudio opens all that ALSA's configuration names. These two are no inputs, and would load FFmpeg for good."""
    alsa, entry = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
    if alsa.snd_config_update() < 0:
        return
    for name in (b"pcm.lavrate", b"pcm.a52"):
        if alsa.snd_config_search(ctypes.c_void_p.in_dll(alsa, "snd_config"), name, ctypes.byref(entry)) == 0:
            alsa.snd_config_delete(entry)


def choose(inputs: list[dict[str, Any]], wanted: str) -> dict[str, Any]:
    exact = [device for device in inputs if device["name"].casefold() == wanted.casefold()]
    matches = exact or [device for device in inputs if wanted.casefold() in device["name"].casefold()]
    if len(matches) == 1:
        return matches[0]
    names = ", ".join(f'"{device["name"]}"' for device in matches or inputs) or "none"
    if matches:
        raise LookupError(f'several input devices match "{wanted}": {names}. Set audio.device to more of one name.')
    raise LookupError(f'no input device matches "{wanted}". Found: {names}. Set audio.device to part of its name.')


def open_stream(device: dict[str, Any], channel: int, sample_rate: int) -> Any:
    import sounddevice

    if channel > device["max_input_channels"]:
        raise LookupError(f'"{device["name"]}" has {device["max_input_channels"]} channels. Lower audio.channel.')
    # Asked for one channel, a sound server would mix a stereo input down to it.
    channels = min(max(2, channel), device["max_input_channels"])
    for rate in (sample_rate, round(device["default_samplerate"])):
        try:
            return sounddevice.RawInputStream(
                rate, round(rate * BLOCK_S), device["index"], channels, "float32", BLOCK_S
            )
        except sounddevice.PortAudioError as error:
            problem = error
    raise LookupError(f'cannot open "{device["name"]}": {problem}. Is another program using it?')


def main(wanted: str, channel: int, sample_rate: int) -> None:
    # If the daemon is killed while the card hangs, nobody else would end this process.
    signal.alarm(ORPHAN_TIMEOUT_S)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    names: list[str] = []
    try:
        forget_codec_plugins()
        import sounddevice

        inputs = [device for device in sounddevice.query_devices() if device["max_input_channels"]]
        names = [device["name"] for device in inputs]
        device = choose(inputs, wanted)
        stream = open_stream(device, channel, sample_rate)
        stream.start()
    except Exception as error:
        remedy = ". Install it: apt install libportaudio2" if isinstance(error, OSError) else ""
        print(json.dumps({"inputs": names, "problem": f"{error}{remedy}"}), flush=True)
        return
    ctypes.CDLL(None).malloc_trim(0)
    rate = round(stream.samplerate)
    opened = {"inputs": names, "name": device["name"], "sample_rate": rate, "channels": stream.channels}
    print(json.dumps(opened), flush=True)
    while True:
        signal.alarm(ORPHAN_TIMEOUT_S)
        samples, overflowed = stream.read(round(rate * BLOCK_S))
        os.writev(1, [HEADER.pack(time.monotonic() - stream.read_available / rate, overflowed), samples])


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    finally:
        os._exit(1)
