# Packages of any Debian suite, from the mirror that this machine's apt uses. They are unpacked into
# a cache and never installed, and the machine's own package lists are left alone.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/plimsoll

mirror() {
    # shellcheck disable=SC1091,SC2016
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk -v own="$(. /etc/os-release && echo "$VERSION_CODENAME")" \
            '$1 == own && !found++ { print $2 } END { exit !found }' ||
        { echo "apt names no mirror for this machine's own Debian release." >&2 && return 1; }
}

# configure_apt DIRECTORY SUITE ARCHITECTURE
configure_apt() {
    local uri
    uri=$(mirror)
    mkdir -p "$1"/{lists/partial,archives/partial,empty}
    : >"$1/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $uri $2 main" >"$1/sources.list"
    cat >"$1/apt.conf" <<CONFIG
Dir::State "$1";
Dir::State::status "$1/status";
Dir::Cache "$1";
Dir::Etc::sourcelist "$1/sources.list";
Dir::Etc::sourceparts "$1/empty";
#clear APT::Architectures;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architecture "$3";
APT::Architectures { "$3"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::Retries "3";
CONFIG
}

# in_suite SUITE/ARCHITECTURE apt-get|apt-cache ARGUMENT...
in_suite() {
    local state=$CACHE/apt/$1
    mkdir -p "$state"
    {
        flock 8
        # Old lists name packages that the mirror no longer has.
        if [[ -z $(find "$state" -maxdepth 1 -name updated -mmin -60) ]]; then
            configure_apt "$state" "${1%/*}" "${1#*/}"
            apt-get -c "$state/apt.conf" -qq --error-on=any update >&2
            touch "$state/updated"
        fi
        "$2" -c "$state/apt.conf" "${@:3}"
    } 8>"$state.lock"
}

# unpack DIRECTORY SUITE/ARCHITECTURE [--with-dependencies] PACKAGE...
unpack() {
    local target=$1 suite=$2 downloads package
    shift 2
    mkdir -p "$target"
    downloads=$(realpath "$target")/.downloads
    mkdir -p "$downloads/partial"
    if [[ $1 == --with-dependencies ]]; then
        in_suite "$suite" apt-get -qq --download-only -o Dir::Cache::archives="$downloads" install "${@:2}"
    else
        (cd "$downloads" && in_suite "$suite" apt-get -qq download "$@")
    fi
    for package in "$downloads"/*.deb; do
        dpkg-deb --fsys-tarfile "$package" |
            tar -x --keep-directory-symlink --exclude=./usr/share/{doc,locale,man} -C "$target"
    done
    rm -r "$downloads"
}

# make_merged_usr DIRECTORY: packages still name both /lib and /usr/lib.
make_merged_usr() {
    mkdir -p "$1"/usr/{bin,sbin,lib,lib64}
    ln -s usr/{bin,sbin,lib,lib64} "$1"
}

# cached NAME COMMAND...: prints a directory of the cache, which `COMMAND... DIRECTORY` fills once.
# Call it where `set -e` holds, so that a failed command leaves nothing behind.
cached() {
    local entry=$CACHE/$1
    mkdir -p "${entry%/*}"
    {
        flock 9
        if [[ ! -d $entry ]]; then
            rm -rf "$entry.partial"
            mkdir "$entry.partial"
            "${@:2}" "$entry.partial" >&2
            mv "$entry.partial" "$entry"
        fi
    } 9>"$entry.lock"
    echo "$entry"
}
