# What the scripts that build and install the drop-in libraries share. They set `root` and then source it.

if [ "$(uname)" != Linux ]; then
    echo "The drop-in libraries are for Linux only." >&2
    exit 1
fi

debians_versions=--version-script=$root/crates/cli/launcher/debian.map

# Sets `profile`, and `built`, the folder that cargo builds into.
use_profile() {
    profile=$1
    built=${CARGO_TARGET_DIR:-target}/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}$profile
    case $built in
    [!/]*) built=$root/$built ;;
    esac
}

# Reads `[--debug] PREFIX`. Sets `prefix`, and `target`, which is PREFIX under DESTDIR.
read_install_arguments() {
    use_profile release
    if [ "${1:-}" = --debug ]; then
        use_profile debug
        shift
    fi
    case $#:${1:-} in
    1:/*) prefix=$1 ;;
    1:[!-]*) prefix=$PWD/$1 ;;
    *)
        echo "usage: scripts/${0##*/} [--debug] PREFIX" >&2
        exit 2
        ;;
    esac
    target=${DESTDIR:-}$prefix
}

# build CARGO_ARGUMENT...
build() {
    [ "$profile" = debug ] || set -- --release "$@"
    (cd "$root" && cargo build --locked "$@")
}

# Each file below is made under another name and renamed, so a process that has the old one mapped keeps it.

# place FILE TO [SONAME]: copies a file. One with SONAME gets TO's name as its soname, which must be as long.
# With `stripped` set, the copy loses its symbol table.
place() {
    cp "$1" "$2.$$"
    if [ $# = 3 ]; then
        # The table of dynamic names comes before all other text.
        offset=$(LC_ALL=C grep -aboF -m1 "$3" "$1" | sed 's/:.*//;q')
        printf %s "${2##*/}" | dd of="$2.$$" bs=1 seek="${offset:?$1 is not $3}" conv=notrunc status=none
    fi
    [ -z "${stripped:-}" ] || ${STRIP:-strip} "$2.$$"
    mv "$2.$$" "$2"
}

# link_library TO CC_ARGUMENT...
link_library() {
    made=$1
    shift
    ${CC:-cc} -O2 -fPIC -shared -s -Xlinker -soname -Xlinker "${made##*/}" -o "$made.$$" "$@"
    mv "$made.$$" "$made"
}

# forwarder TO LIBRARY CC_ARGUMENT...: a small library that loads LIBRARY, which is beside it.
forwarder() {
    made=$1 loaded=${1%/*}/$2
    shift 2
    link_library "$made" -Wl,--no-as-needed,-rpath,'$ORIGIN' "$loaded" "$@"
}

# netcdf_forwarder TO LIBRARY CC_ARGUMENT...
netcdf_forwarder() {
    forwarder "$@" "$root/crates/libnetcdf/src/forwarder.c" -ldl
}

# place_hdf5 FOLDER NAME: libhdf5 as NAME.so.320 and NAME.so.310.
place_hdf5() {
    for abi in 320 310; do
        place "$built/libhdf5.so" "$1/$2.so.$abi" libhdf5.so.320
    done
}

# place_launcher FOLDER: all that `esker run` loads. `crates/cli/launcher/audit.c` has the same names.
place_launcher() {
    mkdir -p "$1"
    place_hdf5 "$1" eskerh5
    for release in 1.14.0 1.14.1 1.14.2 1.14.3 1.14.4 1.14.5 1.14.6 2.0.0 2.1.0 2.1.1; do
        case $release in 1.*) abi=310 ;; *) abi=320 ;; esac
        forwarder "$1/eskerh5-$release.so" "eskerh5.so.$abi" -Xlinker "$debians_versions" \
            -DRELEASE="$(echo "$release" | tr . ,)" "$root/crates/cli/launcher/release.c"
    done
    place "$built/libnetcdf.so" "$1/esker-cdf.so.22" libnetcdf.so.22
    netcdf_forwarder "$1/esker-netcdf.so" esker-cdf.so.22
    netcdf_forwarder "$1/esker-netcdf-4.8.so" esker-cdf.so.22 -DNETCDF_4_8
    # In one step with -nostdlib, Zig would hide the C library's headers. Its freestanding limits.h lacks PATH_MAX.
    object=$1/audit.$$.o
    ${CC:-cc} -O2 -fPIC -ffreestanding -fno-stack-protector -include linux/limits.h -c -o "$object" \
        "$root/crates/cli/launcher/audit.c"
    link_library "$1/esker-audit.so" -nostdlib -Wl,-z,defs "$object"
    rm "$object"
}
