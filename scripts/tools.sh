# How the scripts install what they need. They set `root` and then source it. What is already there is left alone.

# conda-forge has the standard library of this release for every system that scripts/cross builds for.
RUST=1.94.0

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

# commands COMMAND[:PACKAGE]...: installs Debian's package for each command that is not on PATH.
commands() {
    for command; do
        shift
        command -v "${command%:*}" >/dev/null || set -- "$@" "${command#*:}"
    done
    [ $# = 0 ] || debian_packages "$@"
}

# Sets `conda` to a program that installs from conda-forge. If the machine has none, rattler, which is the conda
# project's own library on PyPI, installs micromamba.
find_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) && return
    conda=$root/.oracles/micromamba/bin/micromamba
    [ ! -x "$conda" ] || return 0
    (python_environment "$root/.oracles/rattler" py-rattler)
    "$root/.oracles/rattler/bin/python" - "$root/.oracles/micromamba" <<'END'
import asyncio, sys, rattler

async def install():
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["micromamba>=2"], virtual_packages=machine)
    await rattler.install(packages, sys.argv[1], show_progress=False)

asyncio.run(install())
END
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
    folder=$1
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ] || return 0
    find_conda
    echo "Installing $* into $folder"
    rm -rf "$folder"
    "$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
    echo "$*" >"$folder/.installed"
}

# python_environment FOLDER REQUIREMENT...
python_environment() {
    folder=$1
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ] || return 0
    echo "Installing $* into $folder"
    python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3-venv
    [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
    "$folder/bin/pip" install --quiet "$@"
    echo "$*" >"$folder/.installed"
}
