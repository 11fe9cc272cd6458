# shellcheck shell=sh
# What install-shore.sh and add-node.sh share.

config=/etc/edge-uatr-shore
passwords=/etc/mosquitto/passwords

fail() {
    echo "error: $*" >&2
    exit 1
}

# Make a random password in FILE, unless that exists. Only root can read it.
make_password() {
    [ -s "$1" ] || (umask 077 && openssl rand -hex 16 >"$1")
}

# Give the broker a login for USER, whose password is in FILE. A login that exists is never changed.
add_login() {
    [ -e "$passwords" ] || install -o mosquitto -g mosquitto -m 600 /dev/null "$passwords"
    if cut -d: -f1 "$passwords" | grep -qxF -- "$1"; then
        [ -s "$2" ] || fail "the broker already has a user \"$1\". Put its password into $2, and run this again."
        return
    fi
    make_password "$2"
    # The password is hashed in a file, because anyone on this machine can read a command line.
    line=$(mktemp)
    printf '%s:%s\n' "$1" "$(cat "$2")" >"$line"
    mosquitto_passwd -U "$line"
    cat "$line" >>"$passwords"
    rm "$line"
}
