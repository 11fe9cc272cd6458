"""What both the code and `--help` need. It imports nothing, so that the command line starts quickly."""

MODEL = "shufflefac"
CPU_POWER_W = 10.0
BENCH_PACE_S = 3.0
SCENE_HOURS = 6.0
NEAR_KM, ALONE_KM, EMPTY_KM = 2.0, 4.0, 8.0
RAW_SUBTYPES = {"s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT"}

FLEET_CLIPS_MB = 2000.0
