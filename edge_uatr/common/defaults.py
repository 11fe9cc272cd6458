"""The defaults that both the code and `--help` need. This module imports nothing, so that commands start quickly."""

MODEL = "shufflefac"
"""This shipped model is used unless the user names another."""
CPU_POWER_W = 10.0
"""The energy estimate assumes that the processor draws this power while it classifies a window."""
BENCH_PACE_S = 3.0
"""`bench` classifies one window in this time, as a node does."""
SCENE_HOURS = 6.0
"""`evaluate` tests the finding of passages on this many hours of simulated sea."""
NEAR_KM, ALONE_KM, EMPTY_KM = 2.0, 4.0, 8.0
"""These are the ranges by which AIS labels audio.

A ship within the first range gives its label if no other ship is within the second. With no ship within the third, the
sea counts as empty.
"""
RAW_SUBTYPES = {"s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT"}
"""This maps each sample format that `classify --raw` takes to libsndfile's name for it."""

FLEET_CLIPS_MB = 2000.0
"""The fleet keeps at most this many megabytes of the nodes' audio clips."""
