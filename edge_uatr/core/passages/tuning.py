"""The constants by which passages are found and summed up. Users do not set these: `rules.py` has their settings."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """The thresholds of the passage tracker. Durations are in steps of three seconds.

    A swell is a rise in the sound level, and its trough is the level that it rose from. benchmarks/ablation.py shows
    what each rule is worth.
    """

    smoothing_steps: int = 10
    """Every level that a rule looks at is a mean over this many steps, because a ship fades in and out."""

    # These fields decide when a swell begins.
    above_quiet_db: float = 6.0
    """A swell must stand this far above the site's quiet."""
    dip_db: float = 5.5
    """A swell must rise this far above its trough, and the level must fall this far between two ships."""
    dip_smoothing_share: float = 0.2
    """A dip is smoothed over this share of the time that the last ship was near its peak. A far ship fades slowly."""
    longest_smoothing_steps: int = 40
    """A dip is never smoothed over more than this many steps."""
    drowned_below: float = 0.5
    """The model also judges the new sound alone while a window's probability of a ship is at most this, as in rain."""
    spreads: float = 4.0
    """Where the level fluctuates, a rise or a dip must also be this many times the spread of the fluctuation."""
    widest_spread_db: float = 2.25
    """The spread is capped at this, because a level that swings by more is many ships in quick succession."""
    fluctuation_steps: int = 200
    """The spread of the level's fluctuation is measured over this many steps."""
    look_back_steps: int = 1200
    """A swell's trough may lie this far back."""
    deeper_trough: float = 2.0
    """Before the point from which the level rose, a deeper trough is sought for this many times the rise's length."""
    rising_steps: int = 30
    """A rise has stopped, and starts no passage, once it has made no new high for this long."""
    past_peak_db: float = 4.0
    """A rise has also stopped once the level is this far below its high."""
    foot_db: float = 2.5
    """A passage begins and ends where the level is this far above its trough."""

    # These fields decide when a ship is there without having been heard to arrive.
    arrival_steps: int = 60
    """For this long after the audio begins, a ship that stands above the quiet needs no swell."""
    shortest_run_steps: int = 2
    """A run of audio that is shorter than `passages.average_s` is still judged if it has this many steps."""
    proof_db: float = 6.0
    """A sound that was not heard to arrive counts as a ship once its level has changed by this much."""
    ambient_steps: int = 600
    """A sound that was not heard to arrive is the site's own if its level has not changed by `proof_db` after this
    long.
    """

    # These fields deal with ships that stay, and with holes in the audio.
    plateau_steps: int = 200
    """A swell that follows a steady level of this length is another ship, although the level never dipped."""
    plateau_db: float = 1.6
    """The level before a swell counts as steady if its first and last thirds differ by less than this."""
    stayed_steps: int = 1200
    """A ship whose level has held for this long has stayed, and becomes part of the quiet."""
    stayed_db: float = 4.0
    """The level has held if its means over `stayed_smoothing_steps` differ by less than this."""
    stayed_smoothing_steps: int = 200
    """To tell whether a ship has stayed, the level is averaged over this many steps."""
    longest_hole_steps: int = 201
    """Levels are not compared across a hole in the audio that is longer than this."""

    # These fields decide what is recorded and reported of a passage.
    undecided_steps: int = 300
    """The record waits up to this long to learn whether a rising level is a passage."""
    halving_db: float = 2.0
    """A step's vote on the passage's type is halved for each this many decibels by which the step is quieter."""
    near_peak_db: float = 6.0
    """`near_peak_s` counts the time within this much of the peak."""
    several_steps: float = 7.2
    """A passage may be several ships if two different types were each heard for this long."""
    several_confidence: float = 0.75
    """For a passage to count as several ships, each of the two types must have had this probability."""


TUNING = Tuning()
