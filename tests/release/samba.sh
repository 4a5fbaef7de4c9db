#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: samba.sh TARBALL TEST...
# Builds the tarball on Debian $DEBIAN, and runs those tests against the Samba of that release.
source "$REDOUBT_SOURCE/tests/release/trees.sh"

use_tree samba
unpack "$1"
must apt_install acl attr clamav-daemon e2fsprogs forensics-samples-files iproute2 jq \
    libnbd-bin procps python3-libnbd samba samba-vfs-modules smbclient tzdata xfsprogs
must inside sh -ec 'cd /src/r && build-aux/install-packages build-aux/packages/*.serve.txt'
note "$(inside smbd --version)"

# shellcheck disable=SC2016
must inside sh -ec 'cd /src/r && ./configure CFLAGS=-O0 && make -j "$(nproc)"'
for test in "${@:2}"; do
    # With CI set, a test fails where it would skip.
    ok "$test on Debian $DEBIAN" inside env CI=yes \
        make -C /src/r check check_PROGRAMS= TESTS="$test" || note "$(<"$TREE/src/r/${test%.*}.log")"
done
done_testing
