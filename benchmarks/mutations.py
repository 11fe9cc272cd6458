"""Break each rule that guards a label, a count, a match or a level, one at a time, and see that some test fails.

python benchmarks/mutations.py [PART OF A FILE'S NAME...]

It works on a copy of the project. The exit status is 1 if any break goes unnoticed. The tracker's rules are not here,
because tests/core/test_tracker_rules.py switches those off itself.
"""

import common  # isort: skip

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

LABEL_TESTS = "core/test_labels.py core/test_pipeline.py core/test_proof.py"
MATCH_TESTS = "data/test_matching_rules.py data/test_ais.py"
LEVEL_TESTS = "core/test_levels.py core/test_record.py"
COUNT_TESTS = "fleet/test_counting.py"

# For each source file: the tests that should notice, and then pairs of some code and what it is changed to.
BREAKS = {
    "core/verdict.py": (
        LABEL_TESTS,
        ("if ship <= 0.5:", "if ship <= 0.3:"),
        ("likeliest not in nameable or ", ""),
        (" or probabilities[likeliest] < manifest.calibration.threshold(is_pooled)", ""),
        ("threshold(is_pooled)", "threshold(False)"),
        (" + calibration.presence_bias", ""),
        ("calibration.type_logit(label, logit - top)", "logit - top"),
    ),
    "core/waters.py": (
        LABEL_TESTS,
        ("spreads <= site.most_spreads and ", ""),
        (" - site.spread_cost * spreads", ""),
        (" >= site.least_likeness", " > -1e9"),
    ),
    "core/quality.py": (
        LABEL_TESTS,
        ("if not sum(sizes) < LARGEST_SAMPLE:", "if sum(sizes) > LARGEST_SAMPLE:"),
        ("if high == low]", "if high == low == 0]"),
        ("if _repeats_one_buffer(window):", "if False:"),
        ("at_rail > CLIPPING_SHARE * len(window)", "at_rail"),
    ),
    "core/pipeline.py": (LABEL_TESTS, ("if math.isfinite(sum(logits)):", "if True:")),
    "core/proof.py": (
        LABEL_TESTS,
        ("right >= WANTED_SHARE * given and ", ""),
        ("POOR_SHARE = 0.6", "POOR_SHARE = 0.5"),
        ("max((count, not is_right, label)", "min((count, not is_right, label)"),
        ("votes[vessel][", "votes[object()]["),
    ),
    "core/passages/report.py": (
        LABEL_TESTS,
        ('is_pooled=state == "end"', "is_pooled=True"),
        (".sum() / 2]", ".sum() / 99]"),
    ),
    "ais/matching.py": (
        MATCH_TESTS,
        ("why_unknown = why_unknown or next(", "why_unknown = next("),
        ("why_unknown or next(filter(None, doubts), None)", "why_unknown"),
        ("CLEARLY_NEARER = 1.7", "CLEARLY_NEARER = 0"),
        ("SMALL_CRAFT_SHARE = 0.5", "SMALL_CRAFT_SHARE = 1"),
        ("SMALL_CRAFT_QUIETER = 6.0", "SMALL_CRAFT_QUIETER = 1"),
        ("NEARLY_CLOSEST = 1.7", "NEARLY_CLOSEST = 99"),
        ("_is_wide_enough(heard, closest_km, knots) and ", ""),
        (" and not is_too_wide", ""),
        ("return heard.loudest is None and nearest_km <= earshot_km / 4", "return True"),
        ("is_faint or is_flat", "is_flat"),
        ("is_faint or is_flat", "is_faint"),
        (" and not _heads_past(track, earshot_km)", ""),
        ("passage.no_history or ", ""),
    ),
    "ais/plausible.py": (
        MATCH_TESTS,
        (" if not any(_is_wild_beside(track, other) for other in tracks)", ""),
        ("return any(later[0] < earlier[1]", "return any(False"),
        ("NON_SHIP_MMSI.fullmatch(str(mmsi)) or ", ""),
        (" or (fastest > FASTEST_KNOTS and np.median(knots) > FASTEST_KNOTS)", ""),
        ("return not is_made_up and ", "return "),
        (" and bool(particulars.label or fastest > USUAL_DRIFT_KNOTS)", ""),
    ),
    "ais/tracks.py": (
        MATCH_TESTS,
        ("LONGEST_SILENCE_S = 400.0", "LONGEST_SILENCE_S = 360.0"),
        ("if particulars.is_small_craft:", "if False:"),
        ("np.where(is_doubtful, least_km, np.inf)", "least_km + np.inf"),
    ),
    "ais/stretches.py": (
        MATCH_TESTS,
        ("HOLE: ~was_receiving(times)", "HOLE: times < 0"),
        ("np.minimum(nearest_km, doubt_km) > radii.empty", "nearest_km > radii.empty"),
        ("(second_km <= radii.alone)", "(second_km <= radii.near)"),
        ("STILL: knots < MOVING_KNOTS", "STILL: knots < 0"),
    ),
    "ais/teaching.py": (
        MATCH_TESTS,
        ("sound is Sound.PASSAGE_WITHOUT_AIS or ", ""),
        (" or (by_ais.label == BACKGROUND and sound is not Sound.NO_SHIP)", ""),
        ("if by_ais.label and sound is Sound.PASSAGE_IN_DOUBT:", "if False:"),
    ),
    "ais/evidence.py": (
        MATCH_TESTS,
        ("if not kept_up]", "if False]"),
        ("self.from_the_region or other.from_the_region", "other.from_the_region"),
        ("np.concatenate((self.fixes, later.fixes))", "later.fixes"),
    ),
    "core/levels.py": (
        LEVEL_TESTS,
        ("power *= self._gains", "pass"),
        ("bands -= spill", "pass"),
        ("2 / FRAMES_PER_S", "1 / FRAMES_PER_S"),
    ),
    "core/record/rows.py": (
        LEVEL_TESTS,
        ("energy_mean(MEANS, heard_s)", "mean(self.levels_db[:, MEANS], heard_s)"),
        ("energy_mean(WITHOUT_SHIPS, without_ships_s)", "energy_mean(WITHOUT_SHIPS, heard_s)"),
        (" * (duration_s / self.duration_s[source])[:, None]", ""),
        ("is_apart | ", ""),
        ("(np.diff(kinds) != 0) | ", ""),
    ),
    "core/record/recorder.py": (
        LEVEL_TESTS,
        ("if window.fault or not self._powers:", "if not self._powers:"),
        ("if self._holes_are_lost:", "if True:"),
        ("tos_s - froms_s - deaf_s", "tos_s - froms_s"),
        ("weights=without_ships_s if without_ships_s.any() else heard_s", "weights=heard_s"),
        ("min(until_s, self._tracker.decided_until_s)", "until_s"),
    ),
    "core/record/totals.py": (LEVEL_TESTS, ("energies = heard_s * 10", "energies = 60 * 10")),
    "fleet/history/passages/writing.py": (
        COUNT_TESTS,
        ('passage.ending != "ambient" and ', ""),
        (" and (is_imported or not _was_imported(db, passage, start))", ""),
        ("WHERE NOT ended AND (", "WHERE ("),
        (" OR excluded.duration_s > duration_s", " OR 1"),
        ("if has_ended and is_counted and not is_imported:", "if is_counted:"),
    ),
    "fleet/history/intake.py": (
        COUNT_TESTS,
        ("if received.topic != topic(message.node, message.type):", "if False:"),
        ("arrivals.is_new_summary(db, summary.node, *numbered) and ", ""),
        ("filled.outside(arrival.rows)", "arrival.rows"),
        ("matches.drop_match(db, passage.node, passage.id)", "pass"),
        ("not message.command and ", ""),
    ),
    "fleet/history/losses.py": (
        COUNT_TESTS,
        ("if not series.has_arrived(db, node, boot, number):", "if True:"),
        ("not is_first or ", "True or "),
    ),
}


def is_noticed(copy, tests):
    environment = os.environ | {"PYTHONPATH": str(copy), "DATA": str(common.DATA), "PYTHONDONTWRITEBYTECODE": "1"}
    arguments = [sys.executable, "-m", "pytest", "-qx", *(f"tests/{name}" for name in tests.split())]
    status = subprocess.run(arguments, cwd=copy, env=environment, capture_output=True).returncode
    assert status in (0, 1), f"pytest could not run {tests}"
    return status == 1


def main(copy, wanted):
    for folder in ("edge_uatr", "tests", "models", "deploy"):
        shutil.copytree(common.ROOT / folder, copy / folder)
    shutil.copy(common.ROOT / "pyproject.toml", copy)
    chosen = {name: each for name, each in BREAKS.items() if not wanted or any(part in name for part in wanted)}
    for tests in {tests for tests, *_ in chosen.values()}:
        assert not is_noticed(copy, tests), f"{tests} fail as they are"
    count = unnoticed = 0
    for name, (tests, *breaks) in chosen.items():
        source = (path := copy / "edge_uatr" / name).read_text()
        for code, broken in breaks:
            assert source.count(code) == 1, f"{name} no longer holds this once: {code}"
            path.write_text(source.replace(code, broken))
            count += 1
            if not is_noticed(copy, tests):
                unnoticed += 1
                print(f"unnoticed in {name}: {code!r} -> {broken!r}", flush=True)
        path.write_text(source)
    print(f"The tests noticed {count - unnoticed} of {count} breaks.")
    return bool(unnoticed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), sys.argv[1:]))
