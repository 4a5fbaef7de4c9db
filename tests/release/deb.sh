#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: deb.sh TARBALL
# Builds the Debian package from the tarball, on a system that has only its Build-Depends, and
# leaves it in the build directory.
source "$REDOUBT_SOURCE/tests/release/trees.sh"

use_tree builder
unpack "$1"
must apt_install build-essential
must inside env DEBIAN_FRONTEND=noninteractive apt-get -qq build-dep --no-install-recommends /src/r
must inside chown -R nobody /src

ok "an ordinary user builds the package" inside runuser -u nobody -- \
    env --chdir=/src/r dpkg-buildpackage --no-sign || bail "nothing to check"
cp "$TREE"/src/redoubt_*.deb "$REDOUBT_BUILD"
ok "lintian has no error and no warning" \
    lintian --allow-root --fail-on error,warning "$TREE"/src/*.changes
is "the package has the program's version" \
    "$(dpkg-deb --field "$TREE"/src/redoubt_*.deb Version)" "$(redoubt --version | cut -d ' ' -f 2)"
console=$(dpkg-deb --contents "$TREE"/src/cockpit-redoubt_*.deb)
for file in manifest.json index.html main.js console.css; do
    like "the console's package has $file" "$console" "usr/share/cockpit/redoubt/$file"
done
not_ok "and the main one leaves those to it" grep cockpit/ <(dpkg-deb --contents "$TREE"/src/redoubt_*.deb)
done_testing
