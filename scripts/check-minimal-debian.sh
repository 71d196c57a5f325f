#!/usr/bin/env bash
# Runs the README's `make run` and `make test` on the last commit, in a minimal Debian 12 root with
# only git and make added. The root is made in the folder $1, unless that already holds one. It needs
# root, debootstrap, the network and about 12 GB. Further arguments go to make.
set -euo pipefail

if (($# < 1)); then
  echo "usage: $0 FOLDER [VARIABLE=VALUE...]" >&2
  exit 2
fi
root=$(realpath "$1")
shift
repository=$(realpath "$(dirname "$0")/..")
port=8123

[[ -x $root/usr/bin/make ]] || debootstrap --variant=minbase --include=git,make bookworm "$root"
echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"
checkout=$(mktemp -d "$root/root/octavo-XXXXXX")
git clone --quiet --no-hardlinks "$repository" "$checkout"

# The mounts and every process end with the namespace.
# shellcheck disable=SC2016
in_root=(unshare --pid --kill-child --mount-proc="$root/proc" sh -c
  'mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" && exec chroot "$0" "$@"' "$root"
  env HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin make -C "${checkout#"$root"}")

"${in_root[@]}" run FLAGS="--quantization int8 --port $port" "$@" >"$root/run.log" &
server=$!
trap 'kill -KILL $server 2>/dev/null || true' EXIT
until example=$(grep '^curl ' "$root/run.log"); do
  kill -0 $server
  sleep 1
done
no_proxy='*' sh -c "$example" | grep '"content"'
kill -KILL $server

"${in_root[@]}" test "$@"
echo "Both commands work in $root."
