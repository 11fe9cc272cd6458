#!/bin/sh
# Give a buoy a login at this shore's broker, and make the folder NAME that the buoy's installer takes.
# It is safe to repeat: a buoy keeps its password.
#
#   sudo deploy/add-node.sh NAME LAT,LON
set -eu

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=deploy/shore/common.sh
. "$here/shore/common.sh"

[ $# = 2 ] || fail "give a name and a position, like: sudo $0 buoy-01 49.04,-123.43"
name=$1
[ "$(id -u)" = 0 ] || fail "run this with sudo."
[ -e "$config/url" ] || fail "run install-shore.sh on this machine first."
case $name in fleet | operator) fail "\"$name\" is the name of another user at the broker. Choose another." ;; esac
[ ! -e "$name" ] || [ -e "$name/password" ] || fail "$name exists here, and is no buoy's folder. Run this elsewhere."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
/opt/edge-uatr-shore/current/bin/python -P "$here/shore/node_config.py" "$name" "$2" "$(cat "$config/url")" "$work"
add_login "$name" "$config/nodes/$name.password"
# Debian's own `systemctl reload mosquitto` needs /bin/kill, which a minimal system lacks.
! systemctl is-active --quiet mosquitto || systemctl kill --signal=HUP mosquitto

# The folder belongs to whoever called sudo, who has to carry it to the buoy.
owner="-o ${SUDO_UID:-0} -g ${SUDO_GID:-0}"
# shellcheck disable=SC2086
{
    install -d -m 700 $owner "./$name"
    cmp -s "$work/node.yaml" "./$name/node.yaml" || install --backup=numbered -m 600 $owner "$work/node.yaml" "./$name/"
    install -m 600 $owner "$config/nodes/$name.password" "./$name/password"
    install -m 644 $owner "$config/ca.crt" "./$name/"
}
echo "Made the folder $name, which holds a password. Copy it to the buoy, and there run: sudo deploy/install.sh '$name'"
