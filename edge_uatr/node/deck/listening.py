"""The steps of `edge-uatr check` that listen: they open the device, wait for a tap, and judge the signal."""

from collections.abc import Iterator
from contextlib import suppress
from copy import replace
from pathlib import Path

import numpy as np

from edge_uatr.audio import channels
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Floats, Samples, quality
from edge_uatr.core.levels import Scale, decibels, level_meter, mains_hum
from edge_uatr.model.classifier import Classifier
from edge_uatr.node.capture.replay import Replay
from edge_uatr.node.capture.sound_card import SoundCard
from edge_uatr.node.config import Config
from edge_uatr.node.deck.findings import Results
from edge_uatr.node.deck.mixer import check_mixer
from edge_uatr.node.deck.tone import check_tone
from edge_uatr.node.health.signal_monitor import FAULTS, HUM_DB

LISTEN_S = 6
"""This much audio is recorded, and the signal is judged by it."""
TAP_WITHIN_S = 20
"""The engineer has this long to tap the hydrophone."""
FAINTEST_DBFS = -90.0
"""A level below this is no more than a converter's own noise, and fails the check."""
TAP_DB = 15.0
"""A tap must be this much louder, for a hundredth of a second, than nearly all that was heard before it."""


class Listener:
    """Each of `device`, `tap`, `mixer` and `signal` is a step of the check, and they must run in that order.

    `device` opens the audio source, which stays open until `close`.
    """

    def __init__(self, config: Config, tone_db: float | None) -> None:
        self._config, self._tone_db = config, tone_db
        self._source: SoundCard | Replay | None = None
        self._frames: Samples | None = None
        """The audio that `device` recorded, as `[frames, channels]`. From a file, only the chosen channel is read."""
        self._channel_index = config.audio.channel - 1 if config.audio.device else 0
        self._rate = 0
        self._tap_was_heard = False

    def device(self) -> Results:
        """Open the sound card or the file, and record the audio that the later steps judge."""
        audio = self._config.audio
        source = SoundCard(audio, keeps_all_channels=True) if audio.device else Replay(replace(audio, speed=0))
        self._source = source
        try:
            if blocks := list(self._blocks(LISTEN_S)):
                self._frames = np.concatenate(blocks)
            yield "ok", f'"{source.name}" at {self._rate} Hz, channel {audio.channel}.'
        except UatrError as error:
            yield "FAIL", str(error)
        if isinstance(source, SoundCard) and source.inputs:
            yield "ok", "the inputs are " + ", ".join(f'"{name}"' for name in source.inputs) + "."

    def tap(self, has_terminal: bool) -> Results:
        """Ask the engineer to tap the hydrophone, and listen for the tap on the configured channel.

        An input with nothing plugged into it hisses like a calm sea, and only a tap can tell the two apart.
        """
        if self._frames is None or self._config.audio.file or self._tone_db:
            return
        if not has_terminal:
            yield "warn", "the hydrophone may be unplugged. Run this in a terminal, where it asks you for a tap."
            return
        usual_db = np.percentile(self._levels_db(self._frames), 95, axis=0)
        yield "now", f"tap the hydrophone with a fingernail, within {TAP_WITHIN_S} s."
        for block in self._blocks(TAP_WITHIN_S):
            peaks_db = self._levels_db(block).max(axis=0)
            is_tapped = peaks_db - usual_db >= TAP_DB
            if not is_tapped.any():
                continue
            # A little of a tap leaks into the neighbouring channels.
            loudest = int(np.where(is_tapped, peaks_db, -np.inf).argmax())
            if (
                not is_tapped[self._channel_index]
                or peaks_db[loudest] - peaks_db[self._channel_index] > channels.FAR_LOUDER_DB
            ):
                raise UatrError(f"the tap came on channel {loudest + 1}. Set audio.channel to {loudest + 1}.")
            self._tap_was_heard = True
            yield "ok", f"heard, {(peaks_db - usual_db)[self._channel_index]:.0f} dB above the noise."
            return
        raise UatrError("no tap was heard. Check the hydrophone's plug, cable and power, and the gain.")

    def close(self) -> None:
        if self._source:
            self._source.close()

    def mixer(self) -> Results:
        return check_mixer(self._source.name or "" if isinstance(self._source, SoundCard) else "")

    def signal(self, classifier: Classifier | None) -> Results:
        """Check the recorded audio for faults and clipping.

        Then calibrate by the pistonphone's tone, if there is one, or else judge the level and the hum, and say what the
        model hears.
        """
        if self._frames is None or len(self._frames) < self._rate:
            raise UatrError("there is no audio to judge.")
        if (louder := self._louder_channel(self._frames)) and not self._tap_was_heard:
            yield "FAIL", f"channel {louder} is far louder. If the hydrophone is on it, set audio.channel to {louder}."
        samples, rate = np.ascontiguousarray(self._frames[:, self._channel_index]), self._rate
        fault, clipped = quality.inspect(samples)
        # A pure tone repeats itself as a stuck buffer does.
        if fault and not (self._tone_db and fault == "stuck" and np.ptp(samples)):
            raise UatrError(
                f"{FAULTS[fault]}. Check the hydrophone's cable and power, and that the input is not muted."
            )
        if clipped:
            raise UatrError("it is clipping. Lower the gain.")
        yield "ok", "no clipping."
        if self._tone_db:
            yield from check_tone(samples, rate, self._tone_db, self._config.hydrophone)
            return
        yield from self._level_and_hum(samples)
        if classifier and (windows := classifier.classify(samples, rate)):
            yield "ok", f"the model hears: {', '.join(window.label for window in windows)}."

    def _level_and_hum(self, samples: Samples) -> Results:
        seconds = level_meter(self._rate).measure(samples[: len(samples) // self._rate * self._rate])
        broadband = np.mean([second.powers[:1] for second in seconds], axis=0)
        (dbfs,), scale = Scale()(broadband), Scale(self._config.hydrophone.full_scale_db)
        level = f"{dbfs} dBFS" + (f" ({scale(broadband)[0]} {scale.unit})" if scale.full_scale_db else "")
        if dbfs < FAINTEST_DBFS:
            yield "FAIL", f"the level is {level}, no more than a converter's own noise. Check the cable and the gain."
        else:
            yield "ok", f"the level is {level}, with peaks at {20 * np.log10(np.abs(samples).max()):.1f} dBFS."
        mains_hz, clear_db = mains_hum(np.mean([second.low_spectrum for second in seconds], axis=0))
        if clear_db >= HUM_DB:
            remedy = "Check shield, earth and supply. For a pistonphone's tone, give --tone-db."
            yield "FAIL", f"{mains_hz} Hz mains hum, {clear_db:.0f} dB above the noise. {remedy}"
        else:
            yield "ok", "no mains hum."

    def _louder_channel(self, frames: Samples) -> int | None:
        """Return the number of a channel that is far louder than the configured one, if there is such a channel."""
        audio = self._config.audio
        if audio.file:
            return channels.far_louder_in(Path(audio.file), audio.channel) if Path(audio.file).is_file() else None
        return channels.far_louder(frames, audio.channel)

    def _blocks(self, seconds: float) -> Iterator[Samples]:
        """Yield the next `seconds` of the source's audio, in blocks of `[frames, channels]`."""
        assert self._source
        with suppress(EOFError):
            while seconds > 0:
                if block := self._source.read():
                    self._rate, seconds = block.sample_rate, seconds - len(block.samples) / block.sample_rate
                    yield block.samples[:, None] if block.all_channels is None else block.all_channels

    def _levels_db(self, frames: Samples) -> Floats:
        """Return the level of each channel in each hundredth of a second, as `[moments, channels]`."""
        size = max(2, self._rate // 100)
        moments = np.nan_to_num(frames[: len(frames) // size * size]).reshape(-1, size, frames.shape[1])
        return decibels(moments.var(axis=1))
