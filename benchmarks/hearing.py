"""The alarms for deafness, on simulated band levels: months of healthy seas, and hydrophones that fail in them."""

import common  # noqa: F401  # isort: skip

import numpy as np
from support import ambient

from edge_uatr.common import parallel

MONTHS, FAULTS, FIRST_SEED = 10, 40, 1000


def wrongly_faulty(seed):
    powers, has_ship = ambient.healthy_sea(rng := np.random.default_rng(seed), 30)
    return ambient.faulty_minutes(rng, powers + ambient.hiss(rng, rng.uniform(-45, -20)), has_ship).mean()


if __name__ == "__main__":
    shares = list(parallel.mapped(wrongly_faulty, range(FIRST_SEED, FIRST_SEED + MONTHS)))
    print(f"{MONTHS} healthy months: {np.mean(shares):.3%} of the time faulty, and {max(shares):.3%} in the worst")
    for fault in ("cut cable", "dead preamplifier", "fade"):

        def trial(seed, fault=fault):
            return ambient.after_a_fault(np.random.default_rng(FIRST_SEED + seed), fault, (0.1, 1, 3)[seed % 3])

        trials = list(parallel.mapped(trial, range(FAULTS)))
        delays = [faulty.argmax() + 1 for faulty in trials if faulty[-ambient.DAY :].all()]
        print(f"{fault}: {len(delays)} of {FAULTS} caught; median {np.median(delays):.0f}, worst {max(delays)} min")
