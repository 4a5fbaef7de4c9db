# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Minimal systems of Debian $DEBIAN, in directories below $TREES/debian-$DEBIAN. They are kept, so
# that a second run need not install their packages again; delete one to start afresh.
source "$REDOUBT_SOURCE/tests/lib/servers.sh"

((EUID == 0)) || bail "this makes Debian systems with debootstrap, which takes root"
[[ ${TREES:-} == /* ]] || bail "TREES must be the full path of a directory"
case ${DEBIAN:-} in
    12) CODENAME=bookworm ;;
    13) CODENAME=trixie ;;
    *) bail "DEBIAN must be 12 or 13" ;;
esac
TREES=$TREES/debian-$DEBIAN

# A mirror of one release has the others too.
# shellcheck disable=SC2016
configured_mirror() {
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

make_base() {
    local mirror=${MIRROR:-$(configured_mirror)}
    [[ $mirror ]] || bail "apt knows no mirror of Debian: run apt-get update, or set MIRROR"
    mkdir -p "$TREES"
    rm -rf --one-file-system "$TREES/base.new"
    must debootstrap --variant=minbase "$CODENAME" "$TREES/base.new" "$mirror"
    mv "$TREES/base.new" "$TREES/base"
}

# use_tree NAME: sets TREE.
use_tree() {
    TREE=$TREES/$1
    [[ -d $TREES/base ]] || make_base
    if [[ ! -d $TREE ]]; then
        rm -rf --one-file-system "$TREE.new"
        must cp -a "$TREES/base" "$TREE.new"
        mv "$TREE.new" "$TREE"
    fi
    cp /etc/hosts /etc/resolv.conf "$TREE/etc"
    apt-config dump Acquire::http::Proxy >"$TREE/etc/apt/apt.conf.d/proxy"
    echo force-unsafe-io >"$TREE/etc/dpkg/dpkg.cfg.d/unsafe-io"
}

# inside COMMAND...: in the tree. Its mounts and processes end with the command. Not chroot, in
# which the kernel refuses user namespaces.
# shellcheck disable=SC2016
inside() {
    unshare --mount --pid --kill-child bash -ec '
        mount --bind "$0" "$0" && cd "$0"
        mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
        mount -t tmpfs -o mode=755 tmpfs run
        pivot_root . mnt && umount --lazy /mnt
        "$@"; exit' "$TREE" env -i HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 \
        ${http_proxy:+"http_proxy=$http_proxy"} "$@"
}

# apt_install PACKAGE...: without what they recommend.
apt_install() {
    inside apt-get -qq update &&
        inside env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
}

# unpack TARBALL: as /src/r in the tree.
unpack() {
    rm -rf --one-file-system "$TREE/src"
    mkdir -p "$TREE/src/r"
    must tar -xf "$1" -C "$TREE/src/r" --strip-components=1 --no-same-owner
}
