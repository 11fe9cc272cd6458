#!/bin/sh
# Install or upgrade the node on Raspberry Pi OS. It is safe to repeat, and never touches the node's state.
#
#   sudo deploy/install.sh [NODE] [WHEELS]
#
# NODE is the folder that add-node.sh made ashore. Without it, the config stays as it is.
# WHEELS is a folder of wheels, for a node with no network. Without it, this checkout is installed.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
config=/etc/edge-uatr

[ "$(id -u)" = 0 ] || { echo "error: run this with sudo." >&2; exit 1; }
node=
wheels=
for folder in "$@"; do
    if [ -f "$folder/node.yaml" ] && [ -f "$folder/password" ] && [ -f "$folder/ca.crt" ]; then
        node=$folder
    elif ls "$folder"/edge_uatr-*.whl >/dev/null 2>&1; then
        wheels=$folder
    else
        echo "error: $folder holds neither a wheel of edge-uatr, nor node.yaml, password and ca.crt." >&2
        exit 1
    fi
done

"$here/apt-install.sh" libportaudio2
"$here/apt-install.sh" alsa-utils || echo "warning: without alsa-utils, the check cannot read the card's mixer." >&2
"$here/install-release.sh" /opt/edge-uatr "" "$wheels"

id edge-uatr >/dev/null 2>&1 || useradd --system --home-dir /var/lib/edge-uatr --shell /usr/sbin/nologin edge-uatr
install -d -m 755 "$config"
install -d -m 700 "$config/credentials"
install -d -m 750 -o edge-uatr -g edge-uatr /var/lib/edge-uatr
install -m 644 "$here/../systemd/edge-uatr.service" /etc/systemd/system/
[ ! -d /run/systemd/system ] || systemctl daemon-reload
systemctl enable --quiet edge-uatr

if [ -n "$node" ]; then
    install -m 600 "$node/password" "$config/credentials/password"
    install -m 644 "$node/ca.crt" "$config/ca.crt"
    # The same folder a second time must not undo what has been edited on the node since, such as its calibration.
    if [ ! -e "$config/node.yaml" ] || ! cmp -s "$node/node.yaml" "$config/.node.yaml.from-shore"; then
        [ ! -e "$config/node.yaml" ] || echo "The earlier node.yaml is kept beside the new one, with a number."
        install --backup=numbered -m 640 -g edge-uatr "$node/node.yaml" "$config/node.yaml"
        install -m 600 "$node/node.yaml" "$config/.node.yaml.from-shore"
    fi
elif [ ! -e "$config/node.yaml" ]; then
    install -m 640 -g edge-uatr "$here/node.yaml" "$config/"
    echo "Edit $config/node.yaml, and put the broker's password into $config/credentials/password."
fi

echo "Installed $(/opt/edge-uatr/current/bin/edge-uatr --version)."
if [ -d /run/systemd/system ] && systemctl is-active --quiet edge-uatr; then
    systemctl restart edge-uatr
    echo "The node has restarted with it."
else
    echo "Now run: sudo edge-uatr check --config $config/node.yaml && sudo systemctl start edge-uatr"
fi
