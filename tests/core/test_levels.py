import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.processes import uatr
from support.signals import audio

from edge_uatr.core.levels import BANDS_HZ, Scale, level_meter, mains_hum, percentile


def mean_levels(samples, rate, scale=None):
    seconds = level_meter(rate).measure(samples.astype(np.float32))
    broadband, *bands = (scale or Scale())(np.mean([second.powers for second in seconds], axis=0))
    return broadband, dict(zip(BANDS_HZ, bands, strict=False))


@pytest.mark.parametrize("rate", [8000, 11_025, 48_000, 192_000])
@pytest.mark.parametrize("hz", [63, 125, 2000])
def test_a_tone_has_its_level_in_its_band_whatever_the_dc(rate, hz):
    broadband, bands = mean_levels(0.3 + 0.1 * np.sin(2 * np.pi * hz * np.arange(2 * rate) / rate), rate)
    assert (broadband, bands.pop(hz)) == pytest.approx((-23.0, -23.0), abs=0.25)
    assert max(bands.values()) < -35


def test_white_noise_rises_by_a_decibel_a_band():
    _, bands = mean_levels(audio(("background", 300)), 16_000)
    widths_hz = 10 ** (np.arange(14, 14 + len(bands)) / 10) * (10**0.05 - 10**-0.05)
    assert list(bands)[-1] == 6300
    np.testing.assert_allclose(list(bands.values()), -40 + 10 * np.log10(widths_hz / 8000), atol=0.35)


def test_levels_agree_with_pypam_within_half_a_decibel(data):
    """The published minutes begin 5 s into the file, as those of the clock do."""
    path, rate = data / "recorders/67416073.210610033655.flac", 8000
    text = uatr("classify", path, "--format", "levels", "--full-scale-db", 172.8).stdout
    _, *minutes = csv.DictReader(io.StringIO(text))
    hz, *rows = np.loadtxt(data / "recorders/expected_millidecade_210610033655.csv", delimiter=",", skiprows=1).T
    edges_hz = np.r_[0, (hz[1:] + hz[:-1]) / 2, rate / 2]
    for minute, row in enumerate(rows[:3]):
        below = np.r_[0, np.cumsum(10 ** (row / 10) * np.diff(edges_hz))]
        bands = {name: float(db) for name, db in minutes[minute].items() if name.startswith("band_") and db}
        expected = 10 * np.log10(np.diff(np.interp(10 ** ((np.arange(len(bands) + 1) + 13.5) / 10), edges_hz, below)))
        first = BANDS_HZ.index(63)
        np.testing.assert_allclose(list(bands.values())[first:], expected[first:], atol=0.5)


@pytest.mark.parametrize("mains_hz", [50, 60])
def test_hum_is_found_at_its_frequency_and_not_in_the_sea(mains_hz):
    sea = audio(("background", 10))
    hum = sum(0.01 * np.sin(2 * np.pi * mains_hz * k * np.arange(len(sea)) / 16_000) for k in (1, 3))

    def judge(samples):
        return mains_hum(np.mean([s.low_spectrum for s in level_meter(16_000).measure(samples)], axis=0))

    assert judge(sea + hum)[0] == mains_hz
    assert judge(sea + hum)[1] > 20 > 5 > judge(sea)[1]


@given(st.integers(1, 40), st.floats(0, 100), st.integers(0, 9))
def test_our_percentile_is_numpys(rows, percent, seed):
    values = np.random.default_rng(seed).standard_normal((rows, 3))
    np.testing.assert_allclose(percentile(values, percent), np.percentile(values, percent, axis=0), atol=1e-9)


def test_a_level_is_corrected_for_the_hydrophones_response():
    samples = np.sin(2 * np.pi * 63 * np.arange(16_000, dtype=np.float32) / 16_000)
    plain, corrected = (level_meter(16_000, each).measure(samples)[0].powers for each in ((), ((100, -6), (1000, 0))))
    assert 10 * np.log10(corrected[0] / plain[0]) == pytest.approx(6, abs=0.05)
