# shellcheck shell=bash
# The steps that a recipe is made of, with those in languages.sh. docs/templates.md describes them.

# write_file PATH [MODE] <CONTENTS
write_file() {
    # shellcheck disable=SC2016 # the inner shell expands these
    inside /bin/sh -c 'mkdir -p "${1%/*}/" && rm -f "$1" && cat >"$1" && chmod "$2" "$1"' \
        sh "$1" "${2:-644}"
}

set_env() {
    local setting
    flock 9
    for setting; do
        [[ $setting =~ ^[A-Za-z_][A-Za-z0-9_]*=[^[:cntrl:]]*$ ]] ||
            fail "set_env takes NAME=value on one line, not \"$setting\"."
        # In one step, since a step in the background may be reading it.
        { sed "/^${setting%%=*}=/d" "$IMAGE/env" && printf '%s\n' "$setting"; } >"$SCRATCH/env"
        mv "$SCRATCH/env" "$IMAGE/env"
    done
} 9>"$SCRATCH/env.lock"

describe() {
    printf '%s\n' "$*" >>"$IMAGE/about"
    (($(wc -c <"$IMAGE/about") <= 8192)) || fail "The description has more than 8,192 bytes."
}

# The new root is the upper folder of an overlay, and root/template/extend.c then adds the rest.
from_template() {
    [[ -n $PARENT ]] || fail "Write from_template NAME on a line of its own, with a plain name."
    progress "Extending the template $1"
    # Mount options can't hold every path.
    ln -s "$PARENT/private/rootfs" "$SCRATCH/lower"
    ln -s "$ROOTFS" "$SCRATCH/upper"
    mkdir "$SCRATCH/work"
    env --chdir="$SCRATCH" mount -t overlay overlay "$ROOTFS" \
        -o lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=on,index=off,metacopy=off
    # NLTK refuses data that has a second link, in either template. This has the overlay copy it.
    [[ ! -d $ROOTFS/usr/local/share/nltk_data ]] ||
        find "$ROOTFS/usr/local/share/nltk_data" -type f -exec touch -a {} +
    cp "$PARENT/env" "$IMAGE"
    [[ ! -f $PARENT/about ]] || cp "$PARENT/about" "$IMAGE"
    [[ ! -f $PARENT/warm ]] || cp "$PARENT/warm" "$IMAGE"
    mount_root
}

from_debian() {
    local suite=$1 mirror security sources=()
    local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    if ! command -v mmdebstrap >/dev/null || [[ ! -f $keyring ]]; then
        fail "This recipe needs: apt-get install mmdebstrap debian-archive-keyring"
    fi
    progress "Installing Debian $suite"
    mirror=$(host_debian_mirror Debian "")
    security=$(host_debian_mirror Debian-Security -security)
    # With no source at all, mmdebstrap uses Debian's own.
    if [[ -n $mirror ]]; then
        sources=("deb $mirror $suite main")
        [[ -z $security ]] || sources+=("deb $security $suite-security main")
    fi
    cat "$SCRATCH/apt-host.conf" - >"$SCRATCH/apt-bootstrap.conf" <<END
Acquire::Retries "3";
APT::Sandbox::User "root";
Dir::Etc::netrc "$SCRATCH/apt-auth.conf";
END
    cat >"$SCRATCH/dpkg.conf" <<END
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*/*
path-exclude=/usr/share/man/*/*
END
    TMPDIR=$SCRATCH mmdebstrap --mode=root --variant=apt --format=directory \
        --include=ca-certificates --keyring="$keyring" --aptopt="$SCRATCH/apt-bootstrap.conf" \
        --dpkgopt="$SCRATCH/dpkg.conf" "$suite" "$ROOTFS" "${sources[@]}"
    rm "$ROOTFS/etc/apt/apt.conf.d/99mmdebstrap"
    mkdir "$ROOTFS$SCRATCH_INSIDE"
    mount_root
    configure_debian
}

configure_debian() {
    sed -n '/^Acquire::Check-/Ip' "$SCRATCH/apt-host.conf" | write_file /etc/apt/apt.conf.d/80mirror
    write_file /etc/apt/apt.conf.d/80alcove <<END
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::GzipIndexes "true";
END
    # A sandbox has no service manager for a package to start its daemon with.
    printf '#!/bin/sh\nexit 101\n' | write_file /usr/sbin/policy-rc.d 755
    # Nor does sync(2) wait there, since it would have to for every disk of the host.
    write_file /usr/local/bin/sync 755 <<'END'
#!/bin/sh
[ $# -gt 0 ] || set -- --file-system /
exec /bin/sync "$@"
END
    host_install_certificates
    set_env DEBIAN_FRONTEND=noninteractive {SSL_CERT_FILE,REQUESTS_CA_BUNDLE}="$CA_BUNDLE"
}

# apt_leave_out PACKAGE: apt takes it as installed, until it is asked for by name.
apt_leave_out() {
    local version
    inside apt-get -q update --error-on=any
    version=$(inside apt-cache show --no-all-versions "$1" | sed -n 's/^Version: //p')
    mkdir -p "$SCRATCH/without-$1/DEBIAN"
    cat >"$SCRATCH/without-$1/DEBIAN/control" <<END
Package: without-$1
Version: 1
Architecture: $(inside dpkg --print-architecture)
Maintainer: Alcove
Provides: $1 (= $version)
Description: Stands in for $1
END
    chmod -R 755 "$SCRATCH/without-$1"
    inside dpkg-deb --build "$SCRATCH_INSIDE/without-$1"
    inside dpkg --install "$SCRATCH_INSIDE/without-$1.deb"
}

# Calls from steps in the background take turns.
apt_install() {
    flock 9
    progress "Installing Debian packages: $*"
    inside apt-get -q update --error-on=any
    inside apt-get -q install --yes "$@"
    inside apt-get clean
} 9>"$SCRATCH/apt.lock"

# sudo and login shells drop the environment that a run was given, so they are told it again.
keep_environment() {
    local setting
    write_file /etc/environment <"$IMAGE/env"
    while read -r setting; do
        printf 'export %q\n' "$setting"
    done <"$IMAGE/env" | write_file /etc/profile.d/00-alcove.sh
    write_file /etc/sudoers.d/alcove 440 <<END
Defaults env_file=/etc/environment, secure_path="$(host_setting PATH "$IMAGE/env")"
Defaults !use_pty, !fqdn
END
}

# So that a sandbox gets the gateway's certificate by changes in /etc/ssl alone:
# src/guest/init/trust.c.
link_certificates() {
    local folder=/usr/local/share/ca-certificates
    [[ -s $ROOTFS$CA_BUNDLE && -d $ROOTFS$folder ]] || return 0
    inside find / -xdev -type f -path '*/certifi/cacert.pem' -exec ln -sf "$CA_BUNDLE" {} \;
    inside ln -sf /etc/ssl/alcove-gateway.crt "$folder"
}

finish() {
    progress "Tidying up"
    keep_environment
    link_certificates
    conda_finish
    # apt leaves credentials out of the names of its lists, which therefore stay valid.
    if [[ -f $ROOTFS/etc/apt/sources.list ]]; then
        inside cat /etc/apt/sources.list | without_credentials >"$SCRATCH/sources.list"
        write_file /etc/apt/sources.list <"$SCRATCH/sources.list"
    fi
    inside /bin/sh -c 'rm -rf /var/log/apt/* /var/log/*.log /var/cache/debconf/*-old \
        /var/cache/apt/*.bin /var/lib/dpkg/*-old /var/tmp/* /etc/machine-id /root/.npm'
}
