#!/bin/bash
# The manual's commands under a real systemd: a fresh shore and a fresh buoy, through TLS, to a passage on the page.
# Then a model swap, a reboot of both, a restore from a backup, and an upgrade of a buoy and a shore from 0.2.0.
# Each buoy has 400 MB of memory. Run it as root on Debian 12, from the project's folder, after `make setup`.
set -euo pipefail

# shellcheck source=benchmarks/systemd/machines.sh
. benchmarks/systemd/machines.sh
home=$top/home
tanker=${DATA:-../shared/data}/sea/deepship/Tanker/10.wav
login=(--broker mqtts://shore.example.org --ca-file /etc/edge-uatr-shore/ca.crt
    --username operator --password-file /etc/edge-uatr-shore/operator.password)

step() { printf '\n== %s\n' "$*"; }
page() { on "${2:-shore}" curl --silent --fail "http://127.0.0.1:8080/$1"; }
has_ended() { page "passages.csv?node=$1" | grep ',end,'; }
page_has() { page "$1" "${3:-shore}" | grep -- "$2"; }

# The sound card is a sound server that plays one tanker over and over.
start_card() {
    chmod 755 "$card"
    HOME=$card XDG_RUNTIME_DIR=$card/run pulseaudio -n --exit-idle-time=-1 --use-pid-file=no --disable-shm \
        --load="module-native-protocol-unix socket=$card/socket auth-anonymous=1" \
        --load="module-null-sink sink_name=hydro norewinds=1 rate=48000 channels=1" 2>/dev/null &
    sound_server=$!
    wait_for "the sound server" test -S "$card/socket"
    while paplay --server="unix:$card/socket" --device=hydro "$tanker" 2>/dev/null; do :; done &
}

build_releases() {
    mkdir -p "$home/0.2.0"
    rm -rf "$home"/{deploy,systemd,buoy-*,wheels/edge_uatr-*}
    cp -r deploy systemd models/lhknet.onnx tests/formats/fleet-2.db "$home/"
    .venv/bin/pip wheel --quiet '.[fleet]' --wheel-dir "$home/wheels"
    if [ ! -d "$home/0.2.0/wheels" ]; then
        git archive a1f243f | tar -x -C "$home/0.2.0"
        .venv/bin/pip wheel --quiet --no-deps "$home/0.2.0" --wheel-dir "$home/0.2.0/wheels"
        .venv/bin/pip download --quiet --python-version 3.11 --only-binary=:all: --dest "$home/0.2.0/wheels" \
            "$home"/0.2.0/wheels/edge_uatr-*.whl
    fi
}

build_releases
prepare_machines
start_card
trap 'kill $sound_server; remove_machines; rm -rf "$card"' EXIT

step "A fresh shore, installed twice"
make_machine shore 1 2000
on shore deploy/install-shore.sh shore.example.org wheels
before=$(on shore sh -c 'cat /etc/edge-uatr-shore/*.password /etc/mosquitto/certs/broker.crt | sha256sum')
on shore deploy/install-shore.sh shore.example.org wheels >/dev/null
[ "$before" = "$(on shore sh -c 'cat /etc/edge-uatr-shore/*.password /etc/mosquitto/certs/broker.crt | sha256sum')" ]
on shore deploy/add-node.sh buoy-01 49.04,-123.43
on shore systemctl start edge-uatr-backup
on shore systemd-analyze security edge-uatr-fleet edge-uatr-backup | grep Overall

step "A fresh buoy"
make_machine buoy 2 400
on buoy deploy/install.sh buoy-01 wheels
on buoy sh -c 'printf "recording:\n  quota_mb: 500\n" >>/etc/edge-uatr/node.yaml'
on buoy edge-uatr check --config /etc/edge-uatr/node.yaml
on buoy systemctl start edge-uatr
wait_for "a passage on the page" page_has live?node=buoy-01 'passage?'
page passages.csv | cut -d, -f1-8

step "A reload, a model swap, a rollback and a fetch"
on buoy sh -c 'printf "hydrophone:\n  full_scale_db: 170\n" >>/etc/edge-uatr/node.yaml; systemctl reload edge-uatr'
wait_for "the reload" on buoy sh -c 'systemctl status edge-uatr | grep "Status:.*hydrophone.full_scale_db"'
on shore edge-uatr model install lhknet.onnx --node buoy-01 "${login[@]}"
on shore edge-uatr model rollback lhknet.onnx --node buoy-01 "${login[@]}"
on shore edge-uatr fetch --node buoy-01 --at "$(date -u -d '20 seconds ago' +%FT%T)" --seconds 10 --out /tmp/a.wav "${login[@]}"
[ "$(on buoy systemctl show edge-uatr --value -p NRestarts)" = 0 ]

step "A reboot of both"
for name in buoy shore; do halt_machine $name; done
for name in buoy shore; do boot $name; done
wait_for "the buoy to be back" page_has metrics 'uatr_node_up{node="buoy-01"} 1'
wait_for "the end of its passage" has_ended buoy-01
has_ended buoy-01 | cut -d, -f1-8

step "A restore of the backup from before the buoy"
on shore systemctl stop edge-uatr-fleet
on shore sudo -u edge-uatr-shore edge-uatr backup \
    --db "/var/backups/edge-uatr-shore/$(on shore ls /var/backups/edge-uatr-shore)" --out /var/lib/edge-uatr-shore/fleet.db
on shore systemctl start edge-uatr-fleet
wait_for "the passage to be fetched again" has_ended buoy-01
has_ended buoy-01 | cut -d, -f1-8

step "A buoy of release 0.2.0 reports to the new shore"
on shore deploy/add-node.sh buoy-02 49.1,-123.5
make_machine old 3 400
on old 0.2.0/deploy/install.sh 0.2.0/wheels
on old sh -c 'cp buoy-02/node.yaml buoy-02/ca.crt /etc/edge-uatr/; cp buoy-02/password /etc/edge-uatr/credentials/
    printf "battery:\n  alarm_below_v: 11\n" >>/etc/edge-uatr/node.yaml; systemctl start edge-uatr'
wait_for "its passage" page_has passages.csv?node=buoy-02 buoy-02
wait_for "its alarm" page_has metrics 'uatr_node_problem{node="buoy-02",problem="battery"} 1'

step "That buoy is upgraded"
on old deploy/install.sh wheels
wait_for "the new release" page_has api/overview?node=buoy-02 '"name":"buoy-02","state":"online"[^]]*"version":"0.3'
wait_for "the end of its passage" has_ended buoy-02

step "A shore that was set up by hand, as for 0.2.0, is upgraded"
# shellcheck disable=SC2016
on old sh -ec 'cd /root
    new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7300"
    $new -subj /CN=ca -addext keyUsage=critical,keyCertSign,cRLSign -keyout ca.key -out ca.crt
    $new -subj /CN=old -addext subjectAltName=DNS:old -CA ca.crt -CAkey ca.key -keyout broker.key -out broker.crt
    install -o mosquitto -m 600 broker.crt broker.key /etc/mosquitto/certs/
    install -o mosquitto -m 600 /home/pi/0.2.0/deploy/mosquitto.acl /etc/mosquitto/acl
    install -m 644 /home/pi/0.2.0/deploy/mosquitto.conf /etc/mosquitto/conf.d/edge-uatr.conf
    install -o mosquitto -m 600 /dev/null /etc/mosquitto/passwords
    mkdir /etc/edge-uatr-shore
    cp ca.crt /etc/edge-uatr-shore/
    for user in fleet operator; do
        mosquitto_passwd -b /etc/mosquitto/passwords $user secret
        echo secret >/etc/edge-uatr-shore/$user.password
    done
    chown mosquitto /etc/mosquitto/passwords' 2>/dev/null
on old deploy/install-shore.sh old wheels
on old sh -ec 'systemctl stop edge-uatr-fleet; edge-uatr backup --db fleet-2.db --out /var/lib/edge-uatr-shore/fleet.db
    chown -R edge-uatr-shore: /var/lib/edge-uatr-shore; systemctl start edge-uatr-fleet'
wait_for "the fleet to subscribe" page_has metrics 'uatr_fleet_receiving 1' old
page_has 'passages.csv?from=2027-01-04&to=2027-01-04' tanker old | cut -d, -f1-8
on old cmp /root/broker.crt /etc/mosquitto/certs/broker.crt

step "All of it worked"
