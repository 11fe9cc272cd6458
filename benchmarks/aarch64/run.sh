#!/bin/sh
# On emulated cores of the Pi Zero 2 W, the Pi 4 and the Pi 5: the shipped models' labels beside this machine's, the
# daemon with a model swap, and a count of a window's instructions. It cannot show time.
# Run it as root on Debian 12, from the project's folder. It takes an aarch64 Python from conda-forge, by micromamba.
set -eu

data=${DATA:-../shared/data}
audio=$data/sea/deepship
root=$PWD/build/aarch64
deploy/apt-install.sh qemu-user gcc
if [ ! -e "$root/python/bin/python3.14" ]; then
    # Debian's C and C++ libraries are unpacked, and never installed.
    mkdir -p "$root/apt/partial" "$root/debs/partial"
    apt="apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDir::State::Status=/dev/null
        -oDir::State::Lists=$root/apt -oDir::Cache=$root/debs -oDir::Cache::Archives=$root/debs"
    $apt update
    $apt install --download-only --yes --no-install-recommends libstdc++6
    for package in "$root"/debs/*.deb; do dpkg --extract "$package" "$root"; done
    micromamba create --quiet --yes --no-pyc --platform linux-aarch64 -p "$root/python" -c conda-forge python=3.14
fi
.venv/bin/pip install --quiet --upgrade --target "$root/site" --only-binary=:all: --python-version 3.14 \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 . scipy
gcc -shared -fPIC benchmarks/aarch64/count.c -o "$root/count.so"

# become CORE PART FEATURES   makes `emulated` a Python on that core. The daemon's child processes run it too.
become() {
    mkdir -p "$root/proc"
    for number in 0 1 2 3; do
        printf 'processor\t: %s\nFeatures\t: %s\nCPU implementer\t: 0x41\n' $number "$3"
        printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: %s\nCPU revision\t: 1\n\n' "$2"
    done >"$root/proc/cpuinfo"
    cat >"$root/emulated" <<END
#!/bin/sh
exec qemu-aarch64 -cpu $1 -L "$root" \$PLUGIN -U OPENBLAS_CORETYPE -E OPENBLAS_NUM_THREADS=1 -E ORT_DISABLE_TELEMETRY=1 \\
    -E PYTHONPATH="$root/site:benchmarks" -E PYTHONEXECUTABLE="$root/emulated" -E PYTHONHOME="$root/python" \\
    "$root/python/bin/python3.14" -P "\$@"
END
    chmod +x "$root/emulated"
    echo "== $1"
}

compare_labels() {
    for model in shufflefac lhknet; do
        .venv/bin/edge-uatr classify "$audio" --model $model --format csv >"$root/here.csv" 2>/dev/null
        "$root/emulated" -m edge_uatr classify "$audio" --model $model --format csv --jobs 1 >"$root/there.csv" 2>/dev/null
        paste -d, "$root/here.csv" "$root/there.csv" | awk -F, -v model=$model 'NR > 1 {
            half = NF / 2; same += $5 == $(half + 5)
            for (i = 8; i <= half; i++) { d = $i - $(half + i); if (d * d > worst * worst) worst = d < 0 ? -d : d }
        } END { printf "%s: %d of %d labels are the same; probabilities differ by at most %.4f\n", model, same, NR - 1, worst }'
    done
}

run_the_daemon() {
    rm -rf "$root/state"
    printf 'node: a\nstate_dir: state\naudio: {file: %s, speed: 0}\nrecording: {quota_mb: 99}\n' \
        "$(realpath "$audio/Tanker/10.wav")" >"$root/node.yaml"
    "$root/emulated" -m edge_uatr model install lhknet --config "$root/node.yaml" | head -n 1
    echo "the daemon sent $("$root/emulated" -m edge_uatr run --config "$root/node.yaml" | grep -c '"type":"passage".*"lhknet@') passage messages"
}

become cortex-a53 0xd03 "fp asimd evtstrm crc32 cpuid"
compare_labels
run_the_daemon
become cortex-a72 0xd08 "fp asimd evtstrm crc32 cpuid"
compare_labels
run_the_daemon
become cortex-a76 0xd0b "fp asimd aes crc32 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
compare_labels

PYTHONPATH=benchmarks .venv/bin/python -c "import baselines, numpy; numpy.save('$root/mel.npy', baselines.mel_matrix())"
PLUGIN="-plugin $root/count.so" "$root/emulated" benchmarks/aarch64/instructions.py \
    "$data/reference-models/shufflefac-16.onnx" "$root/mel.npy"
