# shellcheck shell=bash
# What a build takes from the host: its package mirrors, proxy and CA certificates.
#
# Proxies and credentials reach the tools through the environment and SCRATCH, which the template
# never holds. The template keeps the mirrors' addresses and the certificates.

readonly CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
HOST_VARIABLES=()

# Under sudo, the settings of the person who typed the command count too.
host_homes() {
    echo "${HOME:-/root}"
    [[ -z ${SUDO_USER-} ]] || getent passwd "$SUDO_USER" | cut -d: -f6
}

# host_setting KEY FILE...: the last value that these INI files give the key.
host_setting() {
    local key=$1 file
    shift
    for file; do
        [[ ! -f $file ]] || awk -v key="^${key//-/[-_]}[ \t]*[=:]" '
            { sub(/\r$/, "") }
            $0 ~ key { sub(key, ""); value = $0; reading = 1; next }
            reading && /^[ \t]/ { value = value " " $0; next }
            { reading = 0 }
            END { $0 = value; $1 = $1; gsub(/"/, ""); if ($0 != "") print }' "$file"
    done | tail -n 1
}

without_credentials() {
    sed -E 's#://[^/ ]*@#://#g'
}

host_pass() {
    [[ -z $2 ]] || HOST_VARIABLES+=("$1=$2")
}

host_pip_setting() {
    local variable=PIP_${1^^} files=(/etc/xdg/pip/pip.conf /etc/pip.conf) home
    variable=${variable//-/_}
    while read -r home; do
        files+=("$home/.pip/pip.conf" "$home/.config/pip/pip.conf")
    done < <(host_homes)
    echo "${!variable:-$(host_setting "$1" "${files[@]}" "${PIP_CONFIG_FILE-}")}"
}

host_npm_setting() {
    local upper=NPM_CONFIG_${1^^} lower=npm_config_$1
    echo "${!lower:-${!upper:-$(host_setting "$1" "$SCRATCH/npmrc")}}"
}

host_read_proxy() {
    local name
    for name in {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY; do
        host_pass "$name" "${!name-}"
    done
}

host_read_apt() {
    local file
    for file in /etc/apt/auth.conf /etc/apt/auth.conf.d/*.conf; do
        [[ ! -f $file ]] || awk 1 "$file"
    done >"$SCRATCH/apt-auth.conf"
    if command -v apt-config >/dev/null; then
        apt-config dump --no-empty |
            sed -En '/^Acquire::(https?::Proxy(::[^ ]+)?|Check-Date|Check-Valid-Until) /Ip'
    fi >"$SCRATCH/apt-host.conf"
    cat "$SCRATCH/apt-host.conf" - >"$SCRATCH/apt.conf" <<END
Acquire::Retries "3";
Dir::Etc::netrc "$SCRATCH_INSIDE/apt-auth.conf";
Dpkg::Options:: "--force-unsafe-io";
Dpkg::Use-Pty "false";
END
    host_pass APT_CONFIG "$SCRATCH_INSIDE/apt.conf"
}

host_read_pip() {
    local key variable
    for key in index-url extra-index-url trusted-host proxy; do
        variable=PIP_${key^^}
        host_pass "${variable//-/_}" "$(host_pip_setting "$key")"
    done
    host_pass PIP_CACHE_DIR "$SCRATCH_INSIDE/pip-cache"
}

host_read_npm() {
    local files=(/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc) home file
    while read -r home; do
        files+=("$home/.npmrc")
    done < <(host_homes)
    for file in "${files[@]}" "${NPM_CONFIG_USERCONFIG-}"; do
        [[ ! -f $file ]] ||
            sed -En '\#^((@[^:]+:)?registry|(https-|no)?proxy|cafile|//[^ =]+) *=#p' "$file" | awk 1
    done >"$SCRATCH/npmrc"
    host_pass NPM_CONFIG_USERCONFIG "$SCRATCH_INSIDE/npmrc"
    host_pass NPM_CONFIG_CAFILE "$CA_BUNDLE"
    host_pass NPM_CONFIG_CACHE "$SCRATCH_INSIDE/npm-cache"
    host_pass NPM_CONFIG_REGISTRY "$(host_npm_setting registry)"
}

host_read_settings() {
    host_read_proxy
    host_read_apt
    host_read_pip
    host_read_npm
}

# host_debian_mirror LABEL SUFFIX: where the host gets that archive; nothing if it does not.
host_debian_mirror() {
    local uri codename
    # shellcheck disable=SC2016 # apt expands these
    local targets=(apt-get indextargets --format '$(REPO_URI)' 'Component: main')
    uri=$("${targets[@]}" "Label: $1" | sed -En '/^(https?|mirror\+file):/p')
    if [[ -z $uri ]] && grep -qx ID=debian /etc/os-release; then
        # Labels are known only after `apt-get update`.
        codename=$(host_setting VERSION_CODENAME /etc/os-release)
        uri=$("${targets[@]}" --no-release-info "Release: $codename$2" |
            sed -En '/^(https?|mirror\+file):/p')
    fi
    uri=${uri%%$'\n'*}
    if [[ $uri == mirror+file:* ]]; then
        uri=${uri#mirror+file:}
        uri=$(awk '/^https?:/ { print $1; exit }' "${uri%/}")
    fi
    echo "$uri"
}

# Every certificate that the host trusts, one to a line. Anything else in the files, such as a
# private key, is left out.
host_certificates() {
    certificates_in "$CA_BUNDLE" "${SSL_CERT_FILE-}" "${REQUESTS_CA_BUNDLE-}" \
        "${CURL_CA_BUNDLE-}" "${NODE_EXTRA_CA_CERTS-}" "$(host_pip_setting cert)" \
        "$(host_npm_setting cafile)"
}

certificates_in() {
    local file
    for file; do
        [[ ! -f $file ]] || awk '
            { sub(/\r$/, "") }
            /-END CERTIFICATE-/ { print body; reading = 0 }
            reading { body = body $0 }
            /-BEGIN CERTIFICATE-/ { reading = 1; body = "" }' "$file"
    done | LC_ALL=C sort -u
}

# Those that the host added itself. Of the public ones, the template's own list is the newer.
host_install_certificates() {
    local body count=0 public=("$ROOTFS$CA_BUNDLE" /usr/share/ca-certificates/mozilla/*.crt)
    while read -r body; do
        count=$((count + 1))
        printf -- '-----BEGIN CERTIFICATE-----\n%s\n-----END CERTIFICATE-----\n' \
            "$(fold -w 64 <<<"$body")" |
            write_file "/usr/local/share/ca-certificates/host-$count.crt"
    done < <(LC_ALL=C comm -23 <(host_certificates) <(certificates_in "${public[@]}"))
    inside update-ca-certificates
}

# The host's folders of wheels appear inside for the build. Prints pip's options for them.
host_pip_sources() {
    local link count=0 links
    read -ra links <<<"$(host_pip_setting find-links)"
    for link in "${links[@]}"; do
        link=${link#file://}
        if [[ -d $link ]]; then
            count=$((count + 1))
            mkdir -p "$SCRATCH/wheels-$count"
            mount --bind -o ro "$link" "$ROOTFS$SCRATCH_INSIDE/wheels-$count"
            echo "--find-links=$SCRATCH_INSIDE/wheels-$count"
        elif [[ $link == http* ]]; then
            echo "--find-links=$link"
        fi
    done
    [[ ! $(host_pip_setting no-index) =~ ^(1|[Tt]rue|yes|on)$ ]] || echo --no-index
}

# The sections on mirrors and proxies, from the last of the host's files that has any.
host_conda_settings() {
    local files=(/etc/conda/{.condarc,condarc}) home file found settings=
    while read -r home; do
        files+=("$home"/{.conda/.condarc,.condarc,.mambarc})
    done < <(host_homes)
    for file in "${files[@]}" "${CONDARC-}" "${MAMBARC-}"; do
        [[ -f $file ]] || continue
        found=$(awk '
            /^[a-z]/ { on = /^(channel_alias|(custom|mirrored)_channels|proxy_servers):/ }
            on' "$file")
        settings=${found:-$settings}
    done
    echo "${settings:-"{}"}"
}

host_pip_mirrors() {
    local key value
    for key in index-url extra-index-url trusted-host; do
        value=$(host_pip_setting "$key")
        [[ -z $value ]] || echo "$key = $value"
    done | without_credentials
}

host_npm_mirrors() {
    local registry
    registry=$(host_npm_setting registry)
    {
        sed -n '/^@/p' "$SCRATCH/npmrc"
        [[ -z $registry ]] || echo "registry=$registry"
    } | without_credentials
}
