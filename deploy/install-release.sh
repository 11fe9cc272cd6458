#!/bin/sh
# Build a release in a folder of its own, and make it the current one. Both installers call this.
#
#   install-release.sh PREFIX EXTRA [WHEELS]
#
# The new release is built beside the running one and takes over by one rename, so that a failure
# or a power cut at any point leaves a release that works. The one before it is kept too.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
prefix=$1
extra=$2
if [ -n "${3:-}" ]; then
    # shellcheck disable=SC2012
    set -- --no-index --find-links "$3" "$(ls -t "$3"/edge_uatr-*.whl | head -n 1)$extra"
else
    set -- "$(dirname "$here")$extra"
fi

find_python='import ensurepip, os, sys; assert sys.version_info >= (3, 14); print(os.path.realpath(sys.executable))'
if ! python=$("${PYTHON:-python3.14}" -c "$find_python" 2>/dev/null); then
    echo "error: this needs python3.14, with its venv module. docs/deploying.md says how to get it." >&2
    exit 1
fi
case $python in /home/* | /root/*)
    echo "error: the service cannot see $python. Install Python outside /home and /root, and name it in PYTHON." >&2
    exit 1
esac

umask 022
mkdir -p "$prefix"
release=$(mktemp -d "$prefix/release-XXXXXX")
trap 'rm -rf "$release"' EXIT
chmod 755 "$release"
"$python" -m venv "$release"
# /tmp may be a RAM disk, which a small board cannot spare.
TMPDIR=/var/tmp "$release/bin/pip" install --quiet --no-cache-dir "$@"
"$release/bin/edge-uatr" model info shufflefac >/dev/null
sync --file-system "$release"
previous=$(readlink "$prefix/current" || true)
ln -sfn "$release" "$prefix/next"
trap - EXIT
mv -T "$prefix/next" "$prefix/current"
for old in "$prefix"/release-*; do
    [ "$old" = "$release" ] || [ "$old" = "$previous" ] || rm -rf "$old"
done
ln -sfn "$prefix/current/bin/edge-uatr" /usr/local/bin/edge-uatr
