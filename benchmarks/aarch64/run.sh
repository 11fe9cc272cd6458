#!/bin/sh
# On an emulated Cortex-A76, the Pi 5's core: the shipped models' labels beside this machine's, and a count of
# a window's instructions. It cannot show time. Run it as root on Debian 12, from the project's folder.
set -eu

data=${DATA:-../shared/data}
audio=$data/sea/deepship
root=build/aarch64
deploy/apt-install.sh qemu-user gcc
if [ ! -e $root/usr/bin/python3.11 ]; then
    # Debian's Python and what it needs, unpacked and never installed.
    mkdir -p $root/apt/partial $root/debs/partial
    apt="apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDir::State::Status=/dev/null
        -oDir::State::Lists=$PWD/$root/apt -oDir::Cache=$PWD/$root/debs -oDir::Cache::Archives=$PWD/$root/debs"
    $apt update
    $apt install --download-only --yes --no-install-recommends python3.11 libstdc++6
    for package in "$root"/debs/*.deb; do dpkg --extract "$package" $root; done
fi
mkdir -p $root/proc
for core in 0 1 2 3; do
    printf 'processor\t: %s\nFeatures\t: fp asimd aes crc32 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp\n' $core
    printf 'CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x4\nCPU part\t: 0xd0b\nCPU revision\t: 1\n\n'
done >$root/proc/cpuinfo
.venv/bin/pip install --quiet --upgrade --target $root/site --only-binary=:all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 . scipy
gcc -shared -fPIC benchmarks/aarch64/count.c -o $root/count.so

emulated_python() {
    qemu-aarch64 -cpu cortex-a76 -L $root -plugin $root/count.so -U OPENBLAS_CORETYPE -E OPENBLAS_NUM_THREADS=1 \
        -E ORT_DISABLE_TELEMETRY=1 -E PYTHONPATH=$root/site:benchmarks $root/usr/bin/python3.11 -P "$@"
}

for model in shufflefac lhknet; do
    .venv/bin/edge-uatr classify "$audio" --model $model --format csv >$root/here.csv
    emulated_python -m edge_uatr classify "$audio" --model $model --format csv --jobs 1 >$root/there.csv
    paste -d, $root/here.csv $root/there.csv | awk -F, -v model=$model 'NR > 1 {
        half = NF / 2; same += $5 == $(half + 5)
        for (i = 8; i <= half; i++) { d = $i - $(half + i); if (d * d > worst * worst) worst = d < 0 ? -d : d }
    } END { printf "%s: %d of %d labels are the same; probabilities differ by at most %.4f\n", model, same, NR - 1, worst }'
done

PYTHONPATH=benchmarks .venv/bin/python -c "import baselines, numpy; numpy.save('$root/mel.npy', baselines.mel_matrix())"
emulated_python benchmarks/aarch64/instructions.py "$data/reference-models/shufflefac-16.onnx" $root/mel.npy
