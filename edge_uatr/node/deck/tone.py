"""Calibrating a node from the tone of a pistonphone, whose pressure is known."""

import numpy as np

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.levels import decibels, response_at
from edge_uatr.core.messages import Hydrophone
from edge_uatr.node.deck.findings import Results

TONE_HZ = 200, 1100
"""The tone is sought between these frequencies: a pistonphone sounds at 250 Hz, an electronic calibrator at 1 kHz."""
RUMBLE_HZ = 40
"""Sound below this frequency is taken for the rumble of the deck, and is ignored."""
LEAST_SHARE = 0.8
"""The tone must hold at least this share of all the power above `RUMBLE_HZ`."""
STEADY_DB = 0.5
"""The tone's level may differ by at most this much between its loudest second and its quietest."""
AGREES_DB = 0.5
"""A configured `full_scale_db` is accepted if it is within this much of the measured one."""


def check_tone(samples: Samples, sample_rate: int, tone_db: float, hydrophone: Hydrophone) -> Results:
    """Work out `full_scale_db` from a tone whose true level is `tone_db`, and compare the result with the config."""
    hz, dbfs = measure(samples, sample_rate)
    full_scale_db = round(tone_db - dbfs + float(response_at(hz, hydrophone.scale.response_db)), 1)
    yield "ok", f"{hz} Hz at {dbfs:.1f} dBFS, so full_scale_db is {full_scale_db}."
    if (configured := hydrophone.full_scale_db) and abs(configured - full_scale_db) <= AGREES_DB:
        yield "ok", f"the config's {configured:g} agrees."
    else:
        known = f"the config has {configured:g}" if configured else "the config has none"
        yield "warn", f"{known}. Put `full_scale_db: {full_scale_db}` under `hydrophone:`, and leave the gain as it is."


def measure(samples: Samples, sample_rate: int) -> tuple[int, float]:
    """Return the tone's frequency in Hz, and its mean square in dB.

    Raises `UatrError` unless the tone is clear and steady.
    """
    seconds = samples[: len(samples) // sample_rate * sample_rate].reshape(-1, sample_rate).astype(float)
    taper = np.hanning(sample_rate)
    # Each second gets a spectrum with bins 1 Hz wide, scaled so that the bins add up to the second's mean square.
    powers = 2 * np.abs(np.fft.rfft(seconds * taper)) ** 2 / (sample_rate * taper @ taper)
    hz = TONE_HZ[0] + int(powers[:, slice(*TONE_HZ)].sum(axis=0).argmax())
    tone = powers[:, round(0.98 * hz) : round(1.02 * hz) + 1].sum(axis=1)
    if tone.sum() < LEAST_SHARE * powers[:, RUMBLE_HZ:].sum():
        raise UatrError("no clear tone is heard. Seat the hydrophone in the pistonphone, and switch that on first.")
    if (spread_db := float(np.ptp(decibels(tone)))) > STEADY_DB:
        raise UatrError(
            f"the tone's level wanders by {spread_db:.1f} dB. Hold the pistonphone still, and look for gain control."
        )
    return hz, float(decibels(tone.mean()))
