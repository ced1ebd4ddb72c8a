# shellcheck shell=bash
# The steps that install Python and Node. Both come from conda-forge if the builder has micromamba,
# and otherwise from Debian, with Python's packages from pip.

readonly CONDA_PREFIX_INSIDE=/opt/python
readonly NODE_PREFIX=/opt/node
readonly NODE_MODULES=/usr/local/lib/node_modules

# Where conda-forge has another name than PyPI, or has that name for a package with all of Qt or the
# like. A build string follows the space.
declare -rA CONDA_NAMES=(
    [arabic-reshaper]=arabic_reshaper [duckdb]=python-duckdb [fastapi]=fastapi-core
    [geopandas]=geopandas-base [graphviz]=python-graphviz [kaleido]=python-kaleido
    [matplotlib]=matplotlib-base [opencv-python-headless]='py-opencv headless*'
    [playwright]=playwright-python [psycopg2-binary]=psycopg2 [seaborn]=seaborn-base
    [shap]='shap cpu*' [soundfile]=pysoundfile [tables]=pytables [xgboost-cpu]='py-xgboost cpu*'
)

has_conda() {
    command -v micromamba >/dev/null
}

# micromamba_run PREFIX COMMAND [OPTION...] REQUIREMENT...: its cache is in the new root, so that it
# can link the files into place.
micromamba_run() {
    local prefix=$1 word name build words=()
    shift
    for word in "${@,,}"; do
        [[ $word =~ ^([a-z0-9._-]*)(.*)$ ]]
        read -r name build <<<"${CONDA_NAMES[${BASH_REMATCH[1]}]-${BASH_REMATCH[1]}}"
        words+=("$name${BASH_REMATCH[2]}${build:+ $build}")
    done
    mkdir -p "$SCRATCH$prefix"
    cp "$(command -v micromamba)" "$SCRATCH$prefix"
    host_conda_settings >"$SCRATCH$prefix/condarc"
    inside "$SCRATCH_INSIDE$prefix/micromamba" "${words[@]}" --yes --quiet --no-pyc \
        --rc-file "$SCRATCH_INSIDE$prefix/condarc" --root-prefix "$prefix-cache" --prefix "$prefix" \
        --ssl-verify "$CA_BUNDLE" --override-channels --channel conda-forge
    # Before the kernel writes them out.
    inside find "$prefix-cache/pkgs" -mindepth 1 -maxdepth 1 ! -name cache -exec rm -r {} +
}

# Whether this build has installed Python from conda-forge.
uses_conda() {
    [[ -d $SCRATCH$CONDA_PREFIX_INSIDE ]]
}

# conda's records hold the addresses it used, and nothing in the template reads them.
conda_finish() {
    local prefix
    for prefix in "$CONDA_PREFIX_INSIDE" "$NODE_PREFIX"; do
        [[ ! -d $SCRATCH$prefix ]] || inside rm -rf /root/.{conda,mamba} /root/.cache/{conda,mamba} \
            "$prefix"{-cache,/conda-meta,/share/{doc,gir-1.0,info,locale,man}}
    done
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
    if has_conda; then
        python_from_conda "$version" "$@"
    else
        python_from_debian "$version"
        pip_install "$@"
    fi
    inside ln -sf python3 /usr/local/bin/python
}

python_from_conda() {
    progress "Installing Python $1 from conda-forge: ${*:2}"
    micromamba_run "$CONDA_PREFIX_INSIDE" create "python=$1" pip "${@:2}"
    inside ln -sf "$CA_BUNDLE" "$CONDA_PREFIX_INSIDE/ssl/cacert.pem"
    inside ln -s "$CONDA_PREFIX_INSIDE"/bin/{python3,pip,pip3} /usr/local/bin/
    # A virtual environment seeks its library above /usr/local/bin, and would find Debian's Python's.
    inside rm -rf "/usr/local/lib/python$1"
    inside ln -sT "$CONDA_PREFIX_INSIDE/lib/python$1" "/usr/local/lib/python$1"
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

# python_install_alone PACKAGE...: by install_python's route, and without what they depend on.
python_install_alone() {
    if uses_conda; then
        progress "Installing from conda-forge, without dependencies: $*"
        micromamba_run "$CONDA_PREFIX_INSIDE" install --no-deps "$@"
    else
        pip_install --no-deps "$@"
    fi
}

# pip_install_if_served PACKAGE...: changes no package that is installed. Goes on without the new
# ones if pip can't have them.
pip_install_if_served() {
    inside python3 -m pip list --format=freeze >"$SCRATCH/installed.txt"
    pip_install --retries 1 --constraint "$SCRATCH_INSIDE/installed.txt" "$@" ||
        progress "Left out, since pip could not install them: $*"
}

python_path() {
    inside python3 -Ic "import sysconfig; print(sysconfig.get_path('$1'))"
}

# python_install_debs PACKAGE...: the modules and programs of Debian's packages, for the template's
# Python by either route, and without what they depend on.
python_install_debs() {
    progress "Unpacking Debian's Python packages: $*"
    mkdir "$SCRATCH/debs"
    # shellcheck disable=SC2016 # the inner shell expands these
    inside env --chdir="$SCRATCH_INSIDE/debs" bash -euc '
        shopt -s nullglob
        apt-get -qq -o APT::Sandbox::User=root download "${@:2}"
        for deb in *.deb; do dpkg-deb --extract "$deb" .; done
        find usr/lib -type l | while read -r link; do
            ln -sfn "$(realpath -ms "/${link%/*}/$(readlink "$link")")" "$link"
        done
        cp -a usr/lib/python3/dist-packages/. "$1"
        for program in usr/bin/*; do
            sed "1s|.*|#!/usr/local/bin/python3|" "$program" |
                install /dev/stdin "/usr/local/bin/${program##*/}"
        done' bash "$(python_path purelib)" "$@"
    rm -r "$SCRATCH/debs"
}

# Every interpreter imports sitecustomize, also in a virtual environment.
install_python_site() {
    local folder file
    folder=$(python_path stdlib)
    for file in "$BUILDER"/site-*.py; do
        write_file "$folder/alcove_site/${file#"$BUILDER"/site-}" <"$file"
    done
    echo "import alcove_site" | write_file "$folder/sitecustomize.py"
    printf '#!/bin/sh\nexec /usr/local/bin/python3 -Im alcove_site.open_file "$@"\n' |
        write_file /usr/local/bin/xdg-open 755
    set_env MPLBACKEND=Agg BROWSER=xdg-open
}

# install_node NPM_VERSION [VERSION]: VERSION is the major one from conda-forge. Debian has only one.
install_node() {
    local registry npm=(corepack "npm@$1")
    if [[ -n ${2-} ]] && has_conda; then
        progress "Installing Node $2 from conda-forge"
        micromamba_run "$NODE_PREFIX" create "nodejs=$2"
        inside ln -s "$NODE_PREFIX/bin/node" /usr/bin/
        npm=("$NODE_PREFIX/bin/npm")
    else
        apt_install nodejs node-corepack # and not the 400 packages of Debian's npm
    fi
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
        "${npm[@]}" install --global --prefix /usr/local "npm@$1"
    inside rm -rf "$NODE_PREFIX"/{lib/node_modules,bin/{npm,npx}}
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

# Both kinds of cache are checked against modification times, which overlayfs keeps.
build_caches() {
    build_byte_code
    build_font_caches
}

# build_byte_code [FOLDER...]: but for these folders of Python's packages.
# shellcheck disable=SC2120 # recipes pass them
build_byte_code() {
    local folders without
    progress "Building byte code"
    mapfile -t folders < <(inside python3 -Ic 'import sys; print(*sys.path, sep="\n")')
    # No run imports the packages' own test suites. A file that does not compile, which gives
    # status 1, can't be imported either.
    without=$(printf '|%s' test idlelib "$@")
    inside python3 -W ignore -m compileall -qq -j 0 -x "/(tests$without)/" "${folders[@]}" ||
        (($? == 1))
}

build_font_caches() {
    progress "Building font caches"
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
