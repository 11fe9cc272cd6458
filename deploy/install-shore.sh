#!/bin/sh
# Install or upgrade the shore on Debian: Mosquitto with TLS, the fleet as a service, and daily backups.
# It is safe to repeat: it never changes a password, the authority's key, the fleet's settings or its history.
#
#   sudo deploy/install-shore.sh HOST [WHEELS]
#
# HOST is the name or address by which the buoys reach this machine.
# WHEELS is a folder of wheels, for a machine with no network. Without it, this checkout is installed.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=deploy/shore/common.sh
. "$here/shore/common.sh"
user=edge-uatr-shore
certs=/etc/mosquitto/certs

# Install one of Mosquitto's files, unless someone has edited the one that is there.
install_unless_edited() {
    shipped=$config/.shipped-$(basename "$1")
    if [ ! -e "$2" ] || cmp -s "$2" "$shipped"; then
        install -o mosquitto -g mosquitto -m 600 "$1" "$2"
    elif ! cmp -s "$1" "$2"; then
        echo "$2 has been edited, and stays as it is. Compare it with $1."
    fi
    install -m 600 "$1" "$shipped"
}

new_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7300 "$@" 2>"$work/log" ||
        fail "openssl: $(cat "$work/log")"
}

# The certificate names every HOST that has ever been given, because buoys at sea may still use an earlier one.
make_certificates() {
    if [ ! -e "$config/ca.key" ]; then
        new_certificate -subj /CN=edge-uatr-authority -addext keyUsage=critical,keyCertSign,cRLSign \
            -keyout "$work/ca.key" -out "$work/ca.crt"
        install -m 644 "$work/ca.crt" "$config/"
        install -m 600 "$work/ca.key" "$config/"
    fi
    { cat "$config/hosts" 2>/dev/null || true; printf '%s\n' localhost "$host"; } | sort -u >"$work/hosts"
    if [ -e "$certs/broker.crt" ] && cmp -s "$work/hosts" "$config/hosts"; then
        return
    fi
    names=$(sed -E 's/^([0-9.]+|.*:.*)$/IP:\1/; t; s/^/DNS:/' "$work/hosts" | paste -sd,)
    new_certificate -subj /CN=edge-uatr-broker -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE \
        -CA "$config/ca.crt" -CAkey "$config/ca.key" -keyout "$work/broker.key" -out "$work/broker.crt"
    install -o mosquitto -g mosquitto -m 600 "$work/broker.key" "$work/broker.crt" "$certs/"
    install -m 644 "$work/hosts" "$config/"
}

host=${1:-}
case $host in "" | -* | *[!A-Za-z0-9.:-]*)
    fail "give the name or address by which the buoys reach this machine: sudo $0 shore.example.org"
esac
case $host in *:*:*) url_host="[$host]" ;; *:*) fail "give HOST without a port. The broker listens on 8883." ;; *) url_host=$host ;; esac
[ "$(id -u)" = 0 ] || fail "run this with sudo."
[ -d /run/systemd/system ] || fail "this needs systemd."

id "$user" >/dev/null 2>&1 || useradd --system --home-dir "/var/lib/$user" --shell /usr/sbin/nologin "$user"
install -d -m 755 "$config"
install -d -m 700 "$config/nodes"
install -d -m 750 -o "$user" -g "$user" "/var/lib/$user" "/var/backups/$user"
"$here/apt-install.sh" mosquitto openssl
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A certificate that was made by hand stays, because the buoys at sea trust its authority and no other.
if [ -e "$certs/broker.crt" ] && [ ! -e "$config/ca.key" ]; then
    [ -e "$config/ca.crt" ] ||
        fail "the broker already has a certificate. Copy its authority's to $config/ca.crt, and run this again."
    broker_for_fleet=$url_host
else
    make_certificates
    broker_for_fleet=localhost
fi
add_login fleet "$config/fleet.password"
add_login operator "$config/operator.password"
make_password "$config/web.password"
chown "root:$user" "$config/fleet.password" "$config/web.password"
chmod 640 "$config/fleet.password" "$config/web.password"
"$here/install-release.sh" "/opt/$user" "[fleet]" "${2:-}"

echo "mqtts://$url_host:8883" >"$config/url"
install_unless_edited "$here/mosquitto.acl" /etc/mosquitto/acl
install_unless_edited "$here/mosquitto.conf" /etc/mosquitto/conf.d/edge-uatr.conf
if [ ! -e "$config/fleet.conf" ]; then
    sed "s|mqtts://localhost:|mqtts://$broker_for_fleet:|" "$here/shore/fleet.conf" >"$work/fleet.conf"
    install -m 644 "$work/fleet.conf" "$config/"
fi

for unit in fleet.service backup.service backup.timer; do
    install -m 644 "$here/../systemd/edge-uatr-$unit" /etc/systemd/system/
done
systemctl daemon-reload
systemctl enable --quiet mosquitto edge-uatr-fleet edge-uatr-backup.timer
systemctl restart mosquitto edge-uatr-fleet edge-uatr-backup.timer

cat <<END
Installed $("/opt/$user/current/bin/edge-uatr" --version). The buoys must be able to reach $host on port 8883.
The fleet's settings are in $config/fleet.conf. Unless you change them, its pages are at http://127.0.0.1:8080/.
The password for verdicts is in $config/web.password.
Add a buoy with: sudo $(dirname "$0")/add-node.sh NAME LAT,LON
END
