# shellcheck shell=bash
# The steps that a recipe is made of. docs/templates.md describes them.

readonly CONDA_PREFIX_INSIDE=/opt/python
readonly NODE_MODULES=/usr/local/lib/node_modules

# write_file PATH [MODE] <CONTENTS
write_file() {
    # shellcheck disable=SC2016 # the inner shell expands these
    inside /bin/sh -c 'mkdir -p "${1%/*}/" && rm -f "$1" && cat >"$1" && chmod "$2" "$1"' \
        sh "$1" "${2:-644}"
}

set_env() {
    local setting
    for setting; do
        [[ $setting =~ ^[A-Za-z_][A-Za-z0-9_]*=[^[:cntrl:]]*$ ]] ||
            fail "set_env takes NAME=value on one line, not \"$setting\"."
        sed -i "/^${setting%%=*}=/d" "$IMAGE/env"
        printf '%s\n' "$setting" >>"$IMAGE/env"
    done
}

describe() {
    printf '%s\n' "$*" >>"$IMAGE/about"
    (($(wc -c <"$IMAGE/about") <= 8192)) || fail "The description has more than 8,192 bytes."
}

from_template() {
    [[ -n $PARENT ]] || fail "Write from_template NAME on a line of its own, with a plain name."
    progress "Copying the template $1"
    cp -a --reflink=auto "$PARENT/private/rootfs/." "$ROOTFS"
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

apt_install() {
    progress "Installing Debian packages: $*"
    inside apt-get -q update --error-on=any
    inside apt-get -q install --yes "$@"
    inside apt-get clean
}

# install_python VERSION PACKAGE...: the version is that of the Debian release's own Python.
install_python() {
    local version=$1
    shift
    write_file /etc/pip.conf <<END
[global]
break-system-packages = true
root-user-action = ignore
disable-pip-version-check = true
cert = $CA_BUNDLE
$(host_pip_mirrors)
END
    if command -v micromamba >/dev/null; then
        python_from_conda "$version" "$@"
    else
        python_from_debian "$version"
        pip_install "$@"
    fi
    inside ln -sf python3 /usr/local/bin/python
}

python_from_conda() {
    local version=$1 packages=("${@:2}") name
    progress "Installing Python $version from conda-forge: ${packages[*]}"
    # There, the package called matplotlib is matplotlib-base and all of Qt.
    for name in "${!packages[@]}"; do
        [[ ! ${packages[name],,} =~ ^matplotlib([ ~=\<\>!].*)?$ ]] ||
            packages[name]=matplotlib-base${BASH_REMATCH[1]}
    done
    cp "$(command -v micromamba)" "$SCRATCH/micromamba"
    host_conda_settings >"$SCRATCH/condarc"
    inside "$SCRATCH_INSIDE/micromamba" create --yes --quiet --no-pyc \
        --rc-file "$SCRATCH_INSIDE/condarc" --root-prefix "$SCRATCH_INSIDE/conda" \
        --ssl-verify "$CA_BUNDLE" --override-channels --channel conda-forge --always-copy \
        --prefix "$CONDA_PREFIX_INSIDE" "python=$version" pip "${packages[@],,}"
    # conda's records hold the addresses it used, and nothing in the template reads them.
    inside rm -rf "$CONDA_PREFIX_INSIDE"/{conda-meta,share/{doc,gir-1.0,info,locale,man}} \
        /root/.{conda,mamba} /root/.cache/{conda,mamba}
    inside ln -sf "$CA_BUNDLE" "$CONDA_PREFIX_INSIDE/ssl/cacert.pem"
    for name in python3 pip pip3; do
        inside ln -s "$CONDA_PREFIX_INSIDE/bin/$name" /usr/local/bin/
    done
    # Last, so that pip's scripts are found and conda's copies of system tools are not.
    set_env "PATH=$(host_setting PATH "$IMAGE/env"):$CONDA_PREFIX_INSIDE/bin"
}

python_from_debian() {
    apt_install python3 "python$1-venv"
    # Debian's python3-pip would bring libraries that pip can then not upgrade.
    inside python3 -m venv "$SCRATCH_INSIDE/venv"
    inside "$SCRATCH_INSIDE/venv/bin/pip" --python /usr/bin/python3 install --ignore-installed \
        --no-index --find-links /usr/share/python-wheels pip
    inside ln -s /usr/bin/python3 /usr/local/bin/python3
}

pip_install() {
    local sources
    progress "Installing Python packages with pip: $*"
    mapfile -t sources < <(host_pip_sources)
    inside python3 -m pip install --no-compile --prefer-binary "${sources[@]}" "$@"
}

# install_node NPM_VERSION: Debian's Node, and npm itself in place of Debian's 400 packages for it.
install_node() {
    local registry
    apt_install nodejs node-corepack
    progress "Installing npm $1"
    set_env "NODE_PATH=$NODE_MODULES" "NODE_EXTRA_CA_CERTS=$CA_BUNDLE"
    write_file /usr/local/etc/npmrc <<END
audit=false
fund=false
update-notifier=false
$(host_npm_mirrors)
END
    registry=$(host_npm_setting registry)
    inside env ${registry:+"COREPACK_NPM_REGISTRY=${registry%/}"} \
        COREPACK_HOME="$SCRATCH_INSIDE/corepack" \
        corepack "npm@$1" install --global --prefix /usr/local "npm@$1"
    echo prefix=/usr/local | write_file "$NODE_MODULES/npm/npmrc"
    # `import` ignores NODE_PATH, but looks for node_modules in every folder up to the root.
    inside ln -s "$NODE_MODULES" /node_modules
    # So does npm, which would then take / for the project of a folder with no package.json. It has
    # no setting against that: --prefix would move the global packages too.
    inside sed -i "s|await dirExists(p, 'node_modules')|(p !== '/' \&\& &)|" \
        "$NODE_MODULES/npm/node_modules/@npmcli/config/lib/index.js"
    [[ $(inside sh -c 'cd /tmp && npm prefix') == /tmp ]] ||
        fail "npm $1 would install a folder's packages in /node_modules."
}

npm_install() {
    progress "Installing Node packages: $*"
    inside npm install --global "$@"
}

# python_startup_module NAME: installs one of the builder's modules, which every interpreter then imports.
python_startup_module() {
    local site
    site=$(inside python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    write_file "$site/$1.py" <"$BUILDER/$1.py"
    echo "import $1" | write_file "$site/$1.pth"
}

# Byte code and font caches. Both are checked against modification times, which overlayfs keeps.
build_caches() {
    local folders
    progress "Building byte code and font caches"
    mapfile -t folders < <(inside python3 -Ic 'import sys; print(*sys.path, sep="\n")')
    # No run imports the packages' own test suites. A file that does not compile, which gives
    # status 1, can't be imported either.
    inside python3 -W ignore -m compileall -qq -j 0 -x '/(tests|test|idlelib)/' "${folders[@]}" ||
        (($? == 1))
    [[ ! -x $ROOTFS/usr/bin/fc-cache ]] || inside fc-cache --system-only
    [[ ! -x $ROOTFS$CONDA_PREFIX_INSIDE/bin/fc-cache ]] ||
        inside "$CONDA_PREFIX_INSIDE/bin/fc-cache" --system-only
    inside rm -rf /root/.cache/matplotlib
    inside python3 -c 'import importlib.util
if importlib.util.find_spec("matplotlib"): import matplotlib.font_manager'
}

# preload MODULE... [<SAMPLE]: adds to the warm interpreter's list these modules, and those that
# the Python code on standard input imports on top of them.
preload() {
    local listed=()
    progress "Listing the modules to preload"
    [[ ! -f $IMAGE/warm ]] || mapfile -t -s 1 listed <"$IMAGE/warm"
    cp "$BUILDER/preload.py" "$SCRATCH"
    {
        inside sh -c 'command -v python3'
        inside env {OMP,OPENBLAS}_NUM_THREADS=1 python3 "$SCRATCH_INSIDE/preload.py" \
            "${listed[@]}" "$@"
    } >"$IMAGE/warm"
}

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

# So that a sandbox gets the gateway's certificate by changes in /etc/ssl alone: src/guest/trust.c.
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
    # apt leaves credentials out of the names of its lists, which therefore stay valid.
    if [[ -f $ROOTFS/etc/apt/sources.list ]]; then
        inside cat /etc/apt/sources.list | without_credentials >"$SCRATCH/sources.list"
        write_file /etc/apt/sources.list <"$SCRATCH/sources.list"
    fi
    inside /bin/sh -c 'rm -rf /var/log/apt/* /var/log/*.log /var/cache/debconf/*-old \
        /var/lib/dpkg/*-old /var/tmp/* /etc/machine-id /root/.npm'
}
