# How the scripts install what they need. They set `root` and then source it. What is already there is left alone.

# debian_packages PACKAGE...
debian_packages() {
    [ "$(dpkg-query --show --showformat '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" != $# ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here. Install what Debian calls $*, and try again." >&2
        exit 1
    fi
    echo "Installing $* with apt-get"
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
    folder=$1
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ] || return 0
    echo "Installing $* into $folder"
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
    echo "$*" >"$folder/.installed"
}

# python_environment FOLDER REQUIREMENT...
python_environment() {
    folder=$1
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ] || return 0
    echo "Installing $* into $folder"
    [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet "$@"
    echo "$*" >"$folder/.installed"
}
