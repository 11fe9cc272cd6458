# shellcheck shell=bash
# Small Debian machines, each with a real systemd and a network namespace of its own. run.sh uses these functions.
# They need root. Their network is a bridge in one more namespace, so no traffic leaves this computer.

top=$PWD/build/systemd
python_home=$(.venv/bin/python -c 'import os, sys; print(os.path.realpath(sys.base_prefix))')
cgroups=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)
memory_cgroups=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
card=$(mktemp -d) # The socket of a sound server goes here, and is each machine's sound card.
machines=()

prepare_machines() {
    deploy/apt-install.sh debootstrap iproute2
    if [ ! -e "$top/debian/usr/sbin/mosquitto" ]; then
        packages=systemd,systemd-sysv,dbus,sudo,curl,ca-certificates,python3-venv
        # A machine has no way to Debian's mirrors, so it comes with what the installers would fetch.
        packages+=,mosquitto,openssl,libportaudio2,alsa-utils,libasound2-plugins
        debootstrap --variant=minbase --include=$packages bookworm "$top/debian" >/dev/null
    fi
    ip netns add uatr-sea
    ip -n uatr-sea link add sea up type bridge
}

# make_machine NAME NUMBER MEMORY_MB
make_machine() {
    local name=$1 root=$top/$1
    machines+=("$name")
    rm -rf "$root"
    mkdir -p "$root"/{changes,work,root} "$cgroups/uatr-$name"
    if [ -d "$memory_cgroups" ]; then
        mkdir -p "$memory_cgroups/uatr-$name"
        echo "$3M" >"$memory_cgroups/uatr-$name/memory.limit_in_bytes"
    else
        echo "$3M" >"$cgroups/uatr-$name/memory.max"
    fi
    ip netns add "uatr-$name"
    ip -n uatr-sea link add "$name" up master sea type veth peer eth0 netns "uatr-$name"
    ip -n "uatr-$name" address add "10.77.0.$2/24" dev eth0
    ip -n "uatr-$name" link set eth0 up
    ip -n "uatr-$name" link set lo up
    mkdir -p "$root/changes"/{etc,usr/local/bin}
    printf '127.0.0.1 localhost %s\n10.77.0.1 shore.example.org\n' "$name" >"$root/changes/etc/hosts"
    echo "$name" >"$root/changes/etc/hostname"
    echo 'pcm."USB Audio" { type pulse; server "unix:/srv/card/socket"; device hydro.monitor; hint.description "x" }' \
        >"$root/changes/etc/asound.conf"
    ln -s /opt/python/bin/python3.14 "$root/changes/usr/local/bin/"
    boot "$name"
}

count_memory_as() {
    [ ! -d "$memory_cgroups" ] || echo $BASHPID >"$memory_cgroups/uatr-$1/tasks"
}

boot() {
    (
        count_memory_as "$1"
        echo $BASHPID >"$cgroups/uatr-$1/cgroup.procs"
        exec nsenter --net="/run/netns/uatr-$1" unshare --mount --pid --fork --uts --ipc --cgroup \
            bash benchmarks/systemd/enter.sh "$top" "$1" "$python_home" "$card"
    ) >"$top/$1/console" 2>&1 </dev/null &
    echo $! >"$top/$1/pid"
    wait_for "$1 to boot" on "$1" sh -c 'systemctl is-system-running | grep -qE "running|degraded"'
}

# on NAME COMMAND...   runs a command as root, in the folder that all the machines share.
on() {
    local name=$1 init
    shift
    init=$(pgrep --parent "$(cat "$top/$name/pid")" --exact systemd) || return 1
    (
        count_memory_as "$name"
        exec nsenter --target "$init" --mount --pid --net --uts --ipc --root env --ignore-environment --chdir=/home/pi \
            PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 TERM=dumb "$@"
    )
}

halt_machine() {
    on "$1" systemctl poweroff 2>/dev/null || true
    wait "$(cat "$top/$1/pid")" || true
    find "$cgroups/uatr-$1" -mindepth 1 -depth -type d -delete
}

remove_machines() {
    for name in "${machines[@]}"; do
        halt_machine "$name"
        rmdir "$cgroups/uatr-$name" "$memory_cgroups/uatr-$name" 2>/dev/null || true
        ip netns delete "uatr-$name"
    done
    ip netns delete uatr-sea
}

# wait_for WHAT COMMAND...
wait_for() {
    local what=$1
    shift
    for _ in $(seq 150); do
        ! "$@" >/dev/null 2>&1 || return 0
        sleep 1
    done
    echo "error: gave up waiting for $what." >&2
    return 1
}
