import librosa
import msgspec
import numpy as np
import pytest
from support.signals import audio

from edge_uatr.core.frontend import FrontEnd
from edge_uatr.core.manifest import PAPER_FRONT_ENDS, FrontEndSettings

OTHERS = {
    "not centred": FrontEndSettings(padding="none"),
    "odd": FrontEndSettings(22_050, 1.0, 1001, 300, "hann", "zeros", "power", 5, 40, 9000, "slaney"),
}


@pytest.mark.parametrize(("name", "settings"), (PAPER_FRONT_ENDS | OTHERS).items())
def test_agrees_with_librosa_to_a_hundredth_of_a_decibel(name, settings):
    window = audio(("tanker", settings.window_s), rate=settings.sample_rate) + 0.03
    options = {"n_fft": settings.n_fft, "sr": settings.sample_rate, "n_mels": settings.n_mels}
    mel = librosa.filters.mel(
        **options,
        fmin=settings.min_hz,
        fmax=settings.max_hz,
        htk=settings.mel_scale == "htk",
        norm="slaney" if settings.area_norm else None,
    )
    spectrum = librosa.stft(
        window.astype(np.float64),
        n_fft=settings.n_fft,
        hop_length=settings.hop,
        window=settings.taper,
        center=settings.padding != "none",
        pad_mode="reflect" if settings.padding == "reflect" else "constant",
    )
    power = 2 if settings.spectrum == "power" else 1
    expected = (20 / power * np.log10(mel @ np.abs(spectrum) ** power)).clip(settings.min_db, settings.max_db)
    np.testing.assert_allclose(FrontEnd(settings)(window), expected, rtol=0, atol=0.01)


def test_the_papers_front_ends_have_the_papers_shapes():
    assert [(s.n_mels, s.frames) for s in PAPER_FRONT_ENDS.values()] == [(128, 24), (128, 128)]


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (0.1, 0.03), (30, -0.5)])
def test_a_level_band_removes_gain_and_dc(gain, offset):
    front_end, window = FrontEnd(FrontEndSettings(level_band_hz=(500, 3000))), audio(("cargo", 3))
    np.testing.assert_allclose(front_end(window * gain + offset), front_end(window), atol=0.01)


@pytest.mark.parametrize("change", [{"max_hz": 9000}, {"n_fft": 65_536}, {"hop": 1}, {"min_db": 90}])
def test_impossible_settings_are_refused(change):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(change, FrontEndSettings)
