"""Dividing recordings into training, validation and test parts, so that no vessel and no file is in two parts."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from scipy.cluster.hierarchy import DisjointSet

from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import Part
from edge_uatr.data.dataset import Recording

SplitBy = Literal["recording", "vessel", "site"]
"""This says what a split keeps in one part. A file always stays whole, and `site` keeps vessels together too."""

Group = list[Recording]
"""A group holds recordings that must all go into the same part."""
MIN_GROUPS = 3
"""A label with fewer groups than this is not split: all of its recordings go to training."""

log = logging.getLogger(__name__)


def split(recordings: Sequence[Recording], shares: dict[Part, float], by: SplitBy, seed: int) -> list[Recording]:
    """Give every recording a part, dividing each label by `shares`. Parts that the user gave are kept."""
    parts, groups = list(shares), _groups(recordings, by)
    if by == "vessel" and _is_mostly_one_group(recordings, groups):
        return _without_shared_vessels(split(recordings, shares, "recording", seed))
    done, free = [], []
    for group in groups:
        if part := _given_part(group):
            done += [replace(recording, part=part) for recording in group]
        else:
            free.append(group)
    if {recording.part for recording in done} == {"train", "test"} and not free:
        # Checkpoints and calibration must never be chosen on the test set.
        rest = [replace(r, part=None) for r in done if r.part == "train"]
        tested = [r for r in done if r.part == "test"]
        return split(rest, {part: shares[part] for part in parts if part != "test"}, by, seed) + tested
    for group, index in zip(free, _assign_parts(free, list(shares.values()), MIN_GROUPS, seed), strict=True):
        done += [replace(recording, part="train" if index is None else parts[index]) for recording in group]
    return sorted(done, key=lambda recording: (recording.name, recording.start_s))


def folds(recordings: Sequence[Recording], count: int, by: SplitBy, seed: int) -> list[list[Recording]]:
    """Return `count` splits for cross-validation, each with different recordings as its validation part.

    Recordings that the user put in the test part stay there in every split.
    """
    groups = _groups(recordings, by)
    tested = [replace(r, part="test") for group in groups if _given_part(group) == "test" for r in group]
    groups = [group for group in groups if _given_part(group) != "test"]
    assigned = list(zip(groups, _assign_parts(groups, [1.0] * count, 2, seed), strict=True))
    return [
        [replace(r, part="validation" if index == fold else "train") for group, index in assigned for r in group]
        + tested
        for fold in range(count)
    ]


def _is_mostly_one_group(recordings: Sequence[Recording], groups: list[Group]) -> bool:
    """Whether most recordings are in one group of several vessels and files, and the user gave no split.

    That happens when each long file holds many vessels, and one ferry is heard in all of the files.
    """
    largest = max(groups, key=len)
    several = len({r.vessel for r in largest} - {""}) > 1 and len({r.fingerprint for r in largest}) >= MIN_GROUPS
    return several and 2 * len(largest) > len(recordings) and not any(r.part for r in recordings)


def _without_shared_vessels(recordings: list[Recording]) -> list[Recording]:
    """Drop recordings until each vessel is in only one part. A vessel that is in training stays there."""
    part_of_vessel: dict[str, Part | None] = {}
    for recording in sorted(recordings, key=lambda r: r.part != "train"):
        part_of_vessel.setdefault(recording.vessel, recording.part)
    kept = [r for r in recordings if not r.vessel or part_of_vessel[r.vessel] == r.part]
    log.info("Left out %d stretches of vessels that are on both sides of the split.", len(recordings) - len(kept))
    return kept


def _groups(recordings: Sequence[Recording], by: SplitBy) -> list[Group]:
    """Group the recordings that are linked, directly or through others, by a file or by what `by` names."""
    if by == "site" and not any(recording.site for recording in recordings):
        raise UatrError("--split-by site needs a CSV with a `site` column.")
    sites = defaultdict(set)
    for recording in recordings:
        sites[recording.label].add(recording.site)
    links = [
        (r.fingerprint, f"vessel {r.vessel}") for r in recordings if r.cut_from or (r.vessel and by != "recording")
    ]
    if by == "site":
        # A label that was heard at only one site is exempt, because it could not be both trained on and scored.
        links += [(r.fingerprint, f"site {r.site}") for r in recordings if r.site and len(sites[r.label]) > 1]
    linked = DisjointSet([*(r.fingerprint for r in recordings), *(key for _, key in links)])
    for fingerprint, key in links:
        linked.merge(fingerprint, key)
    groups = defaultdict(list)
    for recording in sorted(recordings, key=lambda r: (r.fingerprint, r.start_s, r.name)):
        groups[linked[recording.fingerprint]].append(recording)
    return list(groups.values())


def _given_part(group: Group) -> Part | None:
    """Return the part that the user gave this group, if any. Raise `UatrError` if the user gave it two."""
    given = [recording for recording in group if recording.part]
    by_audio: dict[str, Recording] = {}
    for other in given:
        if (first := by_audio.setdefault(other.fingerprint, other)).part != other.part:
            why = "stretches of one recording" if first.path == other.path else "identical audio"
            raise UatrError(
                f"{first.name} ({first.part}) and {other.name} ({other.part}) are {why}. Put both in one split."
            )
    if other_side := next((r for r in given if r.part != given[0].part), None):
        raise UatrError(
            f"{given[0].name} ({given[0].part}) and {other_side.name} ({other_side.part}) share a vessel or site. "
            "Put both in one split, or use --split-by recording."
        )
    return given[0].part if given else None


def _assign_parts(groups: list[Group], shares: list[float], min_groups: int, seed: int) -> list[int | None]:
    """Return for each group the index of the share that it goes to, or None if it must be used for training.

    A group must train if one of its labels has fewer than `min_groups` groups. The rarest labels are divided first.
    """
    order = random.Random(seed).sample(range(len(groups)), len(groups))
    counts = [Counter(recording.label for recording in group) for group in groups]
    groups_by_label = {label: [i for i in order if counts[i][label]] for label in sorted(set().union(*counts))}
    assigned: dict[int, int | None] = {}
    for label, members in sorted(groups_by_label.items(), key=lambda item: len(item[1])):
        if len(members) < min_groups:
            log.warning(
                '"%s" has too few separate recordings to split: all go to training, and it gets no score.', label
            )
            assigned |= dict.fromkeys(members)
            continue
        total = sum(counts[i][label] for i in members) / sum(shares)
        have = [sum(counts[i][label] for i in members if assigned.get(i, -1) == part) for part in range(len(shares))]
        waiting = sorted((i for i in members if i not in assigned), key=lambda i: -counts[i][label])
        load = Counter(assigned.values())
        for position, i in enumerate(waiting):
            empty = [part for part, count in enumerate(have) if not count]
            choices = empty if len(empty) >= len(waiting) - position else range(len(shares))
            assigned[i] = part = max(choices, key=lambda part: (shares[part] * total - have[part], -load[part]))
            have[part] += counts[i][label]
            load[part] += 1
    return [assigned[i] for i in range(len(groups))]
