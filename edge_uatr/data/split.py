"""Dividing recordings so that no vessel and no file is on two sides."""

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
"""What stays together, beyond the file itself. `site` keeps vessels together too."""

Group = list[Recording]
MIN_GROUPS = 3

log = logging.getLogger(__name__)


def split(recordings: Sequence[Recording], shares: dict[Part, float], by: SplitBy, seed: int) -> list[Recording]:
    """Give every recording a part, in these shares of each label. Parts that the user gave are kept."""
    parts, groups = list(shares), _groups(recordings, by)
    if by == "vessel" and _tangled(recordings, groups):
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
    for group, index in zip(free, _deal(free, list(shares.values()), MIN_GROUPS, seed), strict=True):
        done += [replace(recording, part="train" if index is None else parts[index]) for recording in group]
    return sorted(done, key=lambda recording: (recording.name, recording.start_s))


def folds(recordings: Sequence[Recording], count: int, by: SplitBy, seed: int) -> list[list[Recording]]:
    """`count` splits, which between them leave out each recording once. A given test part stays as it is."""
    groups = _groups(recordings, by)
    tested = [replace(r, part="test") for group in groups if _given_part(group) == "test" for r in group]
    groups = [group for group in groups if _given_part(group) != "test"]
    dealt = list(zip(groups, _deal(groups, [1.0] * count, 2, seed), strict=True))
    return [
        [replace(r, part="validation" if index == fold else "train") for group, index in dealt for r in group] + tested
        for fold in range(count)
    ]


def _tangled(recordings: Sequence[Recording], groups: list[Group]) -> bool:
    """Whether long files, and a ferry that is in all of them, have tied most of the data together."""
    largest = max(groups, key=len)
    several = len({r.vessel for r in largest} - {""}) > 1 and len({r.fingerprint for r in largest}) >= MIN_GROUPS
    return several and 2 * len(largest) > len(recordings) and not any(r.part for r in recordings)


def _without_shared_vessels(recordings: list[Recording]) -> list[Recording]:
    """Each vessel stays only in the first part that has it, and that is training wherever it can be."""
    home: dict[str, Part | None] = {}
    for recording in sorted(recordings, key=lambda r: r.part != "train"):
        home.setdefault(recording.vessel, recording.part)
    kept = [r for r in recordings if not r.vessel or home[r.vessel] == r.part]
    log.info("Left out %d stretches of vessels that are on both sides of the split.", len(recordings) - len(kept))
    return kept


def _groups(recordings: Sequence[Recording], by: SplitBy) -> list[Group]:
    if by == "site" and not any(recording.site for recording in recordings):
        raise UatrError("--split-by site needs a CSV with a `site` column.")
    sites = defaultdict(set)
    for recording in recordings:
        sites[recording.label].add(recording.site)
    links = [
        (r.fingerprint, f"vessel {r.vessel}") for r in recordings if r.cut_from or (r.vessel and by != "recording")
    ]
    if by == "site":
        # A label heard at one site only would have to sit out training altogether.
        links += [(r.fingerprint, f"site {r.site}") for r in recordings if r.site and len(sites[r.label]) > 1]
    linked = DisjointSet([*(r.fingerprint for r in recordings), *(key for _, key in links)])
    for fingerprint, key in links:
        linked.merge(fingerprint, key)
    groups = defaultdict(list)
    for recording in sorted(recordings, key=lambda r: (r.fingerprint, r.start_s, r.name)):
        groups[linked[recording.fingerprint]].append(recording)
    return list(groups.values())


def _given_part(group: Group) -> Part | None:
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


def _deal(groups: list[Group], shares: list[float], min_groups: int, seed: int) -> list[int | None]:
    """For each group the index of its share, or None where it has to train. Rare labels choose first."""
    order = random.Random(seed).sample(range(len(groups)), len(groups))
    counts = [Counter(recording.label for recording in group) for group in groups]
    holders = {label: [i for i in order if counts[i][label]] for label in sorted(set().union(*counts))}
    dealt: dict[int, int | None] = {}
    for label, members in sorted(holders.items(), key=lambda item: len(item[1])):
        if len(members) < min_groups:
            log.warning(
                '"%s" has too few separate recordings to split: all go to training, and it gets no score.', label
            )
            dealt |= dict.fromkeys(members)
            continue
        total = sum(counts[i][label] for i in members) / sum(shares)
        have = [sum(counts[i][label] for i in members if dealt.get(i, -1) == part) for part in range(len(shares))]
        waiting = sorted((i for i in members if i not in dealt), key=lambda i: -counts[i][label])
        load = Counter(dealt.values())
        for position, i in enumerate(waiting):
            empty = [part for part, count in enumerate(have) if not count]
            choices = empty if len(empty) >= len(waiting) - position else range(len(shares))
            dealt[i] = part = max(choices, key=lambda part: (shares[part] * total - have[part], -load[part]))
            have[part] += counts[i][label]
            load[part] += 1
    return [dealt[i] for i in range(len(groups))]
