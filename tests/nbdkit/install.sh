# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# `make install` under an awkward prefix gives a command that finds its own plugin.
source "$REDOUBT_SOURCE/tests/nbdkit/common.sh"

prefix="/opt/an odd préfix"
root=$SCRATCH/root

# DESTDIR keeps even the paths that ignore the prefix inside the scratch directory.
make_target() {
    MAKEFLAGS='' make -C "$REDOUBT_BUILD" "$1" DESTDIR="$root" prefix="$prefix" \
        NBDKIT_LINK_DIR=/nbdkit
}

ok "make install succeeds" make_target install || bail "nothing to test"
installed=$root$prefix/lib/nbdkit/plugins/nbdkit-redoubt-plugin.so
is "nbdkit's directory gets a link to the plugin" \
    "$root$(readlink "$root/nbdkit/nbdkit-redoubt-plugin.so")" "$installed"

manual=$root$prefix/share/doc/redoubt
ok "the page to print is where redoubt(8) says" test -f "$manual/docs/guide/recovery.md"
is "the links of the installed manual lead somewhere" "$(cd "$manual" &&
    grep -roP --include='*.md' '\]\(\K[^#):]+(?=[#)])' . | sed 's,[^/]*:,,' | sort -u |
    xargs ls 2>&1 >/dev/null)" ""

mkdir links
ln -s "$root$prefix/bin/redoubt" links/redoubt
PATH=$SCRATCH/links:$PATH
make_volume disk.rdbt 2M
start_server server disk.rdbt
ok "the installed command serves, also through a link" round_trip "$(uri server)"
ok "with the installed plugin" grep -qF "$installed" "/proc/$(pgrep -P "${PID[server]}")/cmdline"
stop server

mv "$installed" plugin.so
fails "a missing plugin is named" 1 nbdkit-redoubt-plugin.so \
    timeout 90 redoubt serve disk.rdbt --unix "$SCRATCH/other.sock"
mv plugin.so "$installed"

must make_target uninstall
is "make uninstall leaves no file" "$(find "$root" ! -type d)" ""
done_testing
