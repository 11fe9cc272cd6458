import csv
import itertools
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.signals import wav

from edge_uatr import UatrError
from edge_uatr.data import dataset
from edge_uatr.data.dataset import Recording
from edge_uatr.data.split import folds, split

SHARES = {"train": 0.7, "validation": 0.1, "test": 0.2}


def files(folder, *names, seconds=1):
    for seed, name in enumerate(names):
        wav(folder / name, ("cargo", seconds), seed=seed)
    return folder


def from_csv(folder, text):
    (files(folder, "a.wav", "sub/b.wav", seconds=4) / "data.csv").write_text(text)
    return dataset.read(folder / "data.csv")


def test_class_folders_are_read_at_any_depth_and_in_any_case(tmp_path):
    files(
        tmp_path / "DeepShip-main", "Cargo/1.wav", "PassengerShip/20171104-2/2.WAV", "CARGO/x/y/3.flac", "Class E/4.wav"
    )
    assert sorted(r.label for r in dataset.read(tmp_path)) == ["cargo", "cargo", "class e", "passenger"]


def test_train_and_test_folders_are_a_split_and_not_classes(tmp_path):
    files(tmp_path, "Train/tug/1.wav", "test/tug/2.wav")
    assert [(r.label, r.part) for r in dataset.read(tmp_path)] == [("tug", "train"), ("tug", "test")]
    with pytest.raises(UatrError, match="no class folder under train"):
        dataset.read(files(tmp_path, "holdout/tug/3.wav"))


def test_metafiles_name_a_vessel_only_where_they_agree(tmp_path):
    files(tmp_path, "Tug/1.wav", "Tug/2.wav", "Tug/3.wav", "Tug/20171104-4/200959.wav", "Cargo/1.wav", seconds=5)
    rows = [
        "1,52,Queen ,0,0,5,",
        "2,52,RAVEN,0,0,500,",
        "3,52,ONE,0,0,5,",
        "3,52,OTHER,0,0,5,",
        "",
        "9,52,EAGLE,0,200959,4,",
    ]
    (tmp_path / "Tug/tug-metafile").write_text("\r\n".join(rows))
    assert {r.name: r.vessel for r in dataset.read(tmp_path) if r.vessel} == {
        "Tug/1.wav": "QUEEN",
        "Tug/20171104-4/200959.wav": "EAGLE",
    }


def test_the_real_metafiles_agree_with_the_published_list(data):
    with (data / "sea/recordings.csv").open() as file:
        listed = {row["path"]: row["vessel"] for row in csv.DictReader(file)}
    found = {f"deepship/{r.name}": r.vessel for r in dataset.read(data / "sea/deepship") if r.vessel}
    assert len(found) >= 8
    assert found.items() <= listed.items()


@pytest.mark.parametrize(
    "text",
    [
        "path,label,start_s,end_s,vessel\na.wav,tug,1.5,3,Queen\nsub/b.wav,cargo,,,\n",
        "\ufeffPath;Label;Start S;End S;Vessel\r\na.wav;TUG;1,5;3;queen\r\n;;;;\r\nsub\\b.wav;Cargo\r\n",
        'My site\n\nlabel\tvessel\tend_s\tstart_s\tpath\n"tug"\t Queen \t3.0\t1.5\ta.wav\n'
        + "cargo\t\t\t\tsub/b.wav\n\t\t\t\tblank.wav",
    ],
)
def test_a_csv_means_the_same_however_it_was_saved(tmp_path, text):
    assert [(r.name, r.label, r.start_s, r.duration_s, r.vessel) for r in from_csv(tmp_path, text)] == [
        ("a.wav", "tug", 1.5, 1.5, "QUEEN"),
        ("sub/b.wav", "cargo", 0, 4, ""),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,class\na.wav,tug", "columns label and path"),
        ("path,label\nx.wav,tug\ny.wav,tug\na.wav,tug", "(?s)x.wav.*y.wav"),
        ("path;label;start_s\na.wav;tug;1,250", 'line 2: start_s is "1,250"'),
        ("path,label,start_s\na.wav,tug,1,5", "line 2: more cells"),
        ("path,label,start_s\na.wav,tug,9", "no audio after 9 s"),
        ("path,label,split\na.wav,tug,tset", 'Did you mean "test"'),
        ("path,label\na.wav,tug\na.wav,cargo", "identical audio"),
        ('path,label\na.wav,"tug\nsub/b.wav,cargo', "cannot read"),
    ],
)
def test_a_bad_csv_is_explained(tmp_path, text, words):
    with pytest.raises(UatrError, match=words):
        from_csv(tmp_path, text)


def test_identical_audio_on_both_sides_is_an_error(tmp_path):
    shutil.copy(
        files(tmp_path, "train/tug/1.wav", "test/tug/2.wav") / "train/tug/1.wav", tmp_path / "test/tug/copy.wav"
    )
    with pytest.raises(UatrError, match="identical audio"):
        split(dataset.read(tmp_path), SHARES, "vessel", 0)


def made_up(rows):
    return [
        Recording(Path(f"{i}"), f"{i}", label, vessel=vessel, site=site, fingerprint=f"{i}")
        for i, (label, vessel, site) in enumerate(rows)
    ]


ROWS = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from(["", "", *"VWXYZ"]), st.sampled_from("pqrst")),
    min_size=1,
    max_size=40,
)


@given(ROWS, st.integers(0, 9))
def test_no_vessel_is_on_two_sides(rows, seed):
    for parted in (split(made_up(rows), SHARES, "vessel", seed), *folds(made_up(rows), 3, "site", seed)):
        sides = defaultdict(set)
        for r in parted:
            sides[r.vessel or r.name].add(r.part)
        assert len(parted) == len(rows)
        assert all(len(parts) == 1 for parts in sides.values())
        assert {r.label for r in parted if r.part == "train"} == {label for label, _, _ in rows}


def test_splits_are_stratified_and_a_small_class_goes_to_training(caplog):
    parted = split(made_up([("a", "", "")] * 50 + [("b", "", "")] * 10 + [("c", "", "")] * 2), SHARES, "vessel", 1)
    counts = {label: [sum((r.label, r.part) == (label, part) for r in parted) for part in SHARES] for label in "abc"}
    assert counts == {"a": [35, 5, 10], "b": [7, 1, 2], "c": [2, 0, 0]}
    assert '"c" has too few' in caplog.text


def test_a_ferry_in_every_long_file_does_not_use_up_the_split():
    recordings = [
        Recording(Path(f"{day}"), f"{day}", label, start_s, vessel=vessel, fingerprint=f"{day}")
        for day in range(7)
        for start_s, (label, vessel) in enumerate([("cargo", f"C{day}"), ("passenger", "FERRY"), ("background", "")])
    ]
    left_out = [r for r in split(recordings, {"train": 0.8, "validation": 0.2}, "vessel", 0) if r.part != "train"]
    assert [r.label for r in left_out] == ["cargo", "background"]


def test_folds_leave_out_each_recording_once_and_whole_sites():
    recordings = made_up([("sea", "", site) for site in "ppqqrrss"] + [("tug", "", "strait")] * 4)
    left_out = [[r for r in fold if r.part == "validation"] for fold in folds(recordings, 2, "site", 0)]
    assert sorted(r.name for fold in left_out for r in fold) == sorted(r.name for r in recordings)
    assert {r.site for r in left_out[0]} & {r.site for r in left_out[1]} == {"strait"}


@pytest.mark.parametrize("layout", ["{label}/{whole}/{piece}.wav", "{label}/{whole}_{piece}.wav"])
def test_the_pieces_of_a_recording_stay_together_and_shipsears_labels_are_ours(tmp_path, layout):
    names = ("Passengers", "Natural ambient noise"), "abcd", range(3)
    for seed, (label, whole, piece) in enumerate(itertools.product(*names)):
        (path := tmp_path / layout.format(label=label, whole=whole, piece=piece)).parent.mkdir(
            parents=True, exist_ok=True
        )
        wav(path, ("background", 3), seed=seed)
    recordings = split(dataset.read(tmp_path), {"train": 0.5, "test": 0.5}, "recording", 0)
    assert len({(r.label, r.name.split("/")[1][0], r.part) for r in recordings}) == 8
    assert {(r.label, r.part) for r in recordings} == set(
        itertools.product(("passenger", "background"), ("train", "test"))
    )
