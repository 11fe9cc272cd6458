"""The child process that holds the sound card.

When a card freezes, every PortAudio call hangs, even the calls that close the card, and a card that is plugged in late
is seen only by a fresh PortAudio. So the card lives in a process that can be killed and started again. The process
imports neither NumPy nor typing, to stay small. Its output is one line of JSON, and then blocks, each of which is a
`HEADER` and `BLOCK_S` of interleaved float32.
"""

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

BLOCK_S = 1.0
"""Audio goes to the daemon in blocks of this length. Each block wakes the daemon, which costs more than its network."""
BUFFER_S = 0.5
"""PortAudio is asked for this much latency, and for buffers of this length."""
HEADER = struct.Struct("=d?7x")
"""Each block begins with the monotonic time of its last sample, and a flag for lost audio.

The flag means that audio was lost before this block or within the previous one.
"""

ORPHAN_TIMEOUT_S = 30
"""The process ends itself if opening the card, or reading and writing a block, takes this long."""
MOST_SPARE_CHANNELS = 32
"""The card is opened with at most this many channels beyond the one that is wanted."""
CONVERTER = "edge_uatr_converter"
"""The name of the ALSA input that `define_converter` makes."""


def forget_codec_plugins() -> None:
    """Remove two plugins from this process's ALSA configuration.

    PortAudio opens every device that the configuration names. These two are not inputs, and opening them would load
    FFmpeg for the life of the process.
    """
    alsa, entry = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
    if alsa.snd_config_update() < 0:
        return
    for name in (b"pcm.lavrate", b"pcm.a52"):
        if alsa.snd_config_search(ctypes.c_void_p.in_dll(alsa, "snd_config"), name, ctypes.byref(entry)) == 0:
            alsa.snd_config_delete(entry)


def define_converter(pcm: str) -> None:
    """Define an ALSA input that converts the sample format of the input `pcm`, and changes nothing else.

    Some cards need this, because PortAudio does not know the format S24_LE.
    """
    alsa, source = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
    text = f'pcm.{CONVERTER} {{ type plug; slave {{ pcm "{pcm}"; rate unchanged; channels unchanged }} }}'.encode()
    alsa.snd_input_buffer_open(ctypes.byref(source), text, ctypes.c_ssize_t(len(text)))
    alsa.snd_config_load(ctypes.c_void_p.in_dll(alsa, "snd_config"), source)


def choose(inputs: list[dict[str, Any]], wanted: str) -> dict[str, Any]:
    """Return the one input whose name is `wanted` or contains it. Raises `LookupError` if there is not exactly one."""
    exact = [device for device in inputs if device["name"].casefold() == wanted.casefold()]
    matches = exact or [device for device in inputs if wanted.casefold() in device["name"].casefold()]
    if len(matches) == 1:
        return matches[0]
    names = ", ".join(f'"{device["name"]}"' for device in matches or inputs) or "none"
    if matches:
        raise LookupError(f'several input devices match "{wanted}": {names}. Set audio.device to more of one name.')
    raise LookupError(f'no input device matches "{wanted}". Found: {names}. Set audio.device to part of its name.')


def open_stream(device: dict[str, Any], channel: int, sample_rate: int) -> Any:
    """Open the device with at least `channel` channels, at `sample_rate` or else at the device's default rate.

    Raises PortAudio's first error if the device takes none of the rates and channel counts that would do.
    """
    import sounddevice

    most, problems = device["max_input_channels"], []
    if channel > most:
        raise LookupError(f'"{device["name"]}" has {most} channels. Lower audio.channel.')
    for rate in (sample_rate, round(device["default_samplerate"])):
        # Asked for one channel, a sound server would mix a stereo input down to it. Some cards take only some counts.
        for channels in range(min(max(2, channel), most), min(most, channel + MOST_SPARE_CHANNELS) + 1):
            try:
                return sounddevice.RawInputStream(
                    rate, round(rate * BUFFER_S), device["index"], channels, "float32", BUFFER_S
                )
            except sounddevice.PortAudioError as error:
                problems.append(error)
    raise problems[0]


def open_card(wanted: str, channel: int, sample_rate: int, all_channels: bool, names: list[str]) -> tuple[str, Any]:
    """Return the card's name and its stream.

    The names of all inputs are added to `names`, even if the card cannot be opened.
    """
    forget_codec_plugins()
    import sounddevice

    inputs = [device for device in sounddevice.query_devices() if device["max_input_channels"]]
    names += [device["name"] for device in inputs]
    name = (device := choose(inputs, wanted))["name"]
    # Only a real card has a true count of channels. A sound server makes up as many as it is asked for.
    if all_channels and " (hw:" in name:
        channel = max(channel, min(device["max_input_channels"], MOST_SPARE_CHANNELS))
    try:
        return name, open_stream(device, channel, sample_rate)
    except sounddevice.PortAudioError as error:
        problem = f'cannot open "{name}": {error.args[0]}.'
    # PortAudio lists ALSA's inputs only as it starts, and has no public way to start again.
    sounddevice._terminate()
    forget_codec_plugins()
    define_converter(name.rpartition(" (")[2].removesuffix(")") if " (hw:" in name else name)
    sounddevice._initialize()
    try:
        return name, open_stream(sounddevice.query_devices(CONVERTER), channel, sample_rate)
    except sounddevice.PortAudioError, ValueError:
        raise LookupError(problem) from None


def main(wanted: str, channel: int, sample_rate: int, all_channels: bool) -> None:
    # If the daemon is killed while the card hangs, nobody else would end this process.
    signal.alarm(ORPHAN_TIMEOUT_S)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    names: list[str] = []
    try:
        name, stream = open_card(wanted, channel, sample_rate, all_channels, names)
        stream.start()
    except Exception as error:
        remedy = ". Install it: apt install libportaudio2" if isinstance(error, OSError) else ""
        print(json.dumps({"inputs": names, "problem": f"{error}{remedy}"}), flush=True)
        return
    ctypes.CDLL(None).malloc_trim(0)
    rate = round(stream.samplerate)
    opened = {"inputs": names, "name": name, "sample_rate": rate, "channels": stream.channels}
    print(json.dumps(opened), flush=True)
    while True:
        signal.alarm(ORPHAN_TIMEOUT_S)
        samples, overflowed = stream.read(round(rate * BLOCK_S))
        os.writev(1, [HEADER.pack(time.monotonic() - stream.read_available / rate, overflowed), samples])


if __name__ == "__main__":
    try:
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4] == "1")
    finally:
        os._exit(1)
