#!/bin/sh
# Install or upgrade the node on Raspberry Pi OS. Safe to repeat: config and state are never touched.
#
#   sudo deploy/install.sh            from this checkout, with dependencies from PyPI
#   sudo deploy/install.sh WHEELS     from a folder of wheels, with no network
set -eu

here=$(cd "$(dirname "$0")" && pwd)
prefix=/opt/edge-uatr
config=/etc/edge-uatr

[ "$(id -u)" = 0 ] || { echo "error: run this with sudo." >&2; exit 1; }
if [ $# -gt 0 ]; then
    set -- --no-index --find-links "$1" "$(ls -t "$1"/edge_uatr-*.whl | head -n 1)"
else
    set -- "$here/.."
fi
"$here/apt-install.sh" python3-venv libportaudio2
umask 022

# The new release is built beside the running one and takes over by one rename, so that a failure
# or a power cut at any point leaves a node that works.
mkdir -p "$prefix"
release=$(mktemp -d "$prefix/release-XXXXXX")
trap 'rm -rf "$release"' EXIT
chmod 755 "$release"
python3 -m venv "$release"
"$release/bin/pip" install --quiet "$@"
"$release/bin/edge-uatr" model info shufflefac >/dev/null
sync
previous=$(readlink "$prefix/current" || true)
ln -sfn "$release" "$prefix/next"
trap - EXIT
mv -T "$prefix/next" "$prefix/current"
for old in "$prefix"/release-*; do
    [ "$old" = "$release" ] || [ "$old" = "$previous" ] || rm -rf "$old"
done
ln -sfn "$prefix/current/bin/edge-uatr" /usr/local/bin/edge-uatr

id edge-uatr >/dev/null 2>&1 || useradd --system --home-dir /var/lib/edge-uatr --shell /usr/sbin/nologin edge-uatr
install -d -m 755 "$config"
install -d -m 700 "$config/credentials"
install -d -m 750 -o edge-uatr -g edge-uatr /var/lib/edge-uatr
install -m 644 "$here/../systemd/edge-uatr.service" /etc/systemd/system/
[ ! -d /run/systemd/system ] || systemctl daemon-reload
systemctl enable --quiet edge-uatr

if [ -e "$config/node.yaml" ]; then
    [ ! -d /run/systemd/system ] || systemctl try-restart edge-uatr
    echo "Upgraded to $("$release/bin/edge-uatr" --version)."
else
    install -m 640 -g edge-uatr "$here/node.yaml" "$config/"
    echo "Installed. Edit $config/node.yaml, then run:"
    echo "  sudo edge-uatr check --config $config/node.yaml && sudo systemctl start edge-uatr"
fi
