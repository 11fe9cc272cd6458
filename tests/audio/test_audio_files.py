import struct
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import example, given
from hypothesis import strategies as st
from support.processes import classify
from support.signals import RATE, audio, wav

from edge_uatr import UatrError
from edge_uatr.audio import folders
from edge_uatr.audio.reader import AudioFile

SCENE = ("background", 3), ("tanker", 3), ("cargo", 3.2)
LOSSLESS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
    *((name, "PCM_24") for name in ("WAVEX", "RF64", "W64", "FLAC", "AIFF")),
]


def read(path, **options):
    with AudioFile(path, **options) as file:
        return np.concatenate([[], *file.blocks(0.7)]), file.warning


@pytest.mark.parametrize(("container", "subtype"), LOSSLESS)
def test_every_lossless_format_gives_the_same_samples(tmp_path, container, subtype):
    samples, warning = read(wav(tmp_path / "sea", *SCENE, format=container, subtype=subtype))
    np.testing.assert_allclose(samples, audio(*SCENE), atol=4e-5)
    assert warning is None


@pytest.mark.parametrize("name", ["sea.MP3", "sea.ogg"])
def test_lossy_formats_read_in_blocks_as_they_do_whole(tmp_path, name):
    path = wav(tmp_path / name, *SCENE, rate=44_100)
    np.testing.assert_allclose(read(path)[0], soundfile.read(path)[0], atol=1e-6)


def test_a_channel_can_be_chosen(tmp_path):
    soundfile.write(path := tmp_path / "two.wav", np.c_[audio(("zeros", 1)), audio(("cargo", 1))], RATE)
    assert not read(path)[0].any()
    assert read(path, channel=2)[0].any()
    with pytest.raises(UatrError, match="choose from 1 to 2"):
        read(path, channel=3)


@pytest.mark.parametrize("claimed", [0, 6000, 0x7FFF_FFFF, 0xFFFF_FFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_header_left_by_a_power_cut_loses_nothing(tmp_path, claimed, subtype):
    path = wav(tmp_path / "cut.wav", *SCENE, subtype=subtype)
    whole, content = read(path)[0], bytearray(path.read_bytes())
    at = content.index(b"data") + 4
    struct.pack_into("<I", content, at, claimed)
    struct.pack_into("<I", content, 4, min(claimed + at - 4, 0xFFFF_FFFF))
    path.write_bytes(content)
    samples, warning = read(path)
    assert samples.tolist() == whole.tolist()
    assert "wrong length" in warning


@pytest.mark.parametrize(("container", "marker", "skip", "size"), [("RF64", b"ds64", 8, 24), ("AIFF", b"SSND", 4, 4)])
def test_other_containers_are_recovered_too(tmp_path, container, marker, skip, size):
    path = wav(tmp_path / "cut", *SCENE, format=container)
    whole, content = read(path)[0], bytearray(path.read_bytes())
    at = content.index(marker) + skip
    content[at : at + size] = bytes(size) if container == "RF64" else struct.pack(">I", 8)
    path.write_bytes(content)
    assert read(path)[0].tolist() == whole.tolist()


def test_a_flac_that_was_never_finished_reads_whole(tmp_path):
    path = wav(tmp_path / "cut.flac", *SCENE)
    whole, content = read(path)[0], bytearray(path.read_bytes())
    content[22:42] = bytes(20)
    path.write_bytes(content)
    assert read(path)[0].tolist() == whole.tolist()


@pytest.mark.parametrize(
    "tail", [b"LIST" + struct.pack("<I", 5000) + b"x" * 5000, b"ID3" + b"\1" * 5000, bytes(9000)], ids=len
)
def test_what_follows_the_samples_is_not_taken_for_audio(tmp_path, tail):
    path = wav(tmp_path / "tagged.wav", *SCENE)
    path.write_bytes(path.read_bytes() + tail)
    samples, warning = read(path)
    assert (len(samples), warning) == (len(audio(*SCENE)), None)


@example("WAV", {}, 4000)
@given(
    st.sampled_from(["WAV", "AIFF", "RF64", "FLAC"]),
    st.dictionaries(st.integers(0, 110), st.integers(0, 255), max_size=4),
    st.integers(0, 4000),
)
def test_a_damaged_header_is_read_or_refused(tmp_path, container, damage, length):
    content = bytearray(wav(path := tmp_path / "fuzz", ("cargo", 0.1), format=container).read_bytes())
    for at, value in damage.items():
        content[at] = value
    path.write_bytes(content[:length])
    if not damage and length >= len(content):
        assert len(read(path)[0]) == 1600
    with suppress(UatrError):
        assert len(read(path)[0]) <= 64 * 4000


@pytest.mark.parametrize("header", ["true", "zero", "none"])
def test_standard_input_gives_what_the_file_gives(tmp_path, tones, header):
    content = (path := wav(tmp_path / "sea.wav", *SCENE)).read_bytes()
    piped = {"true": content, "zero": content[:40] + bytes(4) + content[44:], "none": content[44:]}[header]
    raw = ["--raw", "s16le", "--rate", RATE] * (header == "none")
    results = classify("-", "--model", tones, *raw, input=piped), classify(path, "--model", tones)
    assert [w["probabilities"] for w in results[0]] == [w["probabilities"] for w in results[1]]


def test_hidden_and_sidecar_files_are_passed_over(tmp_path):
    for name in ("a/B.WAV", "a/._B.WAV", "a/B.log.xml", ".trash/c.wav", "d.Flac"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "0-latest").symlink_to(tmp_path / "a")
    assert list(folders.find(tmp_path)) == [tmp_path / "d.Flac", tmp_path / "a/B.WAV"]


@pytest.mark.parametrize("shape", ["joined", "captured from a stream", "tagged"])
def test_an_mp3_is_read_past_the_length_that_its_first_frame_suggests(tmp_path, shape):
    samples = np.r_[30 * audio(("background", 1)), audio(("cargo", 19)) / 30]
    soundfile.write(path := tmp_path / "a.mp3", samples, RATE, bitrate_mode="VARIABLE")
    content = path.read_bytes()
    without_xing = content[content.index(content[:2], 100) :]
    path.write_bytes({"joined": 3 * content, "tagged": content + b"TAG" + bytes(125)}.get(shape, without_xing))
    seconds = 60 if shape == "joined" else 20
    assert len(read(path)[0]) / RATE == pytest.approx(seconds, abs=0.5)
    with AudioFile(path) as file:
        assert sum(map(len, file.blocks(start_s=seconds - 5, end_s=seconds - 2))) == 3 * RATE
