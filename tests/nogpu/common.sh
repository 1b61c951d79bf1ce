# shellcheck shell=bash disable=SC2034
# Sourced by the scripts in this folder.

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
root=${here%/tests/nogpu}

die() {
    echo "nogpu: $*" >&2
    exit 2
}

# Sets where the build is installed, where its NVIDIA packages are, and where its runtime goes.
select_build() {
    [[ $1 == torch-*-py3.* && $1 != */* ]] ||
        die "'$1' is not a build. Give one of the names in tests/builds.txt."
    prefix=$("$root/scripts/cache-dir")/$1
    nvidia=$prefix/lib/python${1##*-py}/site-packages/nvidia
    [[ -d $nvidia ]] || nvidia=$prefix/lib/python${1##*-py}t/site-packages/nvidia
    out=$root/build/nogpu/$1
    [[ -d $nvidia ]] || die "$1 is not installed. Run scripts/setup test."
}
