# shellcheck shell=bash source-path=SCRIPTDIR
# Runs a recipe: bash main.sh RECIPE IMAGE [PARENT]
#
# `alcove template build` starts this as root, as the first process of new mount and pid
# namespaces, so that no mount or process outlives it. It fills IMAGE/private/rootfs and adds to
# env, about and warm in IMAGE. PARENT is the image that the recipe's from_template line names.
set -Eeuo pipefail
shopt -s inherit_errexit nullglob

readonly RECIPE=$1 IMAGE=$2 PARENT=${3-}
readonly ROOTFS=$IMAGE/private/rootfs
readonly BUILDER=${BASH_SOURCE[0]%/*}
# Downloads, and settings that may hold credentials. It is thrown away with the staging folder.
readonly SCRATCH=$BUILDER/scratch
readonly SCRATCH_INSIDE=/.alcove
PATH=$PATH:/usr/sbin:/sbin

progress() {
    printf '==> [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*" >&2
}

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# Runs a command in the new root, with the template's environment and the host's way to the network.
inside() {
    local variables
    mountpoint -q "$ROOTFS/proc" || fail "A recipe begins with from_debian or from_template."
    mapfile -t variables <"$IMAGE/env"
    env -i "${variables[@]}" "${HOST_VARIABLES[@]}" HOME=/root DEBIAN_FRONTEND=noninteractive \
        "$(command -v chroot)" "$ROOTFS" "$@"
}

mount_root() {
    local device file
    mount -t proc proc "$ROOTFS/proc"
    mount --bind "$SCRATCH" "$ROOTFS$SCRATCH_INSIDE"
    mount -t tmpfs -o mode=755 dev "$ROOTFS/dev"
    for device in null zero full random urandom; do
        touch "$ROOTFS/dev/$device"
        mount --bind "/dev/$device" "$ROOTFS/dev/$device"
    done
    mkdir -m 1777 "$ROOTFS/dev/shm"
    ln -s /proc/self/fd "$ROOTFS/dev/fd"
    ln -s fd/0 "$ROOTFS/dev/stdin"
    ln -s fd/1 "$ROOTFS/dev/stdout"
    ln -s fd/2 "$ROOTFS/dev/stderr"
    # Alcove writes both files afresh after the build.
    for file in /etc/resolv.conf /etc/hosts; do
        rm -f "$ROOTFS$file"
        [[ ! -e $file ]] || cat "$file" >"$ROOTFS$file"
    done
    printf '\n127.0.0.1 alcove\n' >>"$ROOTFS/etc/hosts"
}

stop_at_failed_line() {
    local status=$? frame
    for frame in "${!BASH_SOURCE[@]}"; do
        if [[ ${BASH_SOURCE[frame]} == "$RECIPE" ]]; then
            echo "The recipe failed at line ${BASH_LINENO[frame - 1]}." >&2
            break
        fi
    done
    exit "$status"
}

# shellcheck source=host.sh
source "$BUILDER/host.sh"
# shellcheck source=steps.sh
source "$BUILDER/steps.sh"
# shellcheck source=languages.sh
source "$BUILDER/languages.sh"

mkdir -m 755 "$SCRATCH"
host_read_settings
trap stop_at_failed_line ERR
# shellcheck source=/dev/null
source "$RECIPE"
finish
