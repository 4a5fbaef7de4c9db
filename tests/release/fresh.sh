#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Usage: fresh.sh root|user [PART...]
# The README's two commands on a minimal Debian, in a clone of the last commit, as root or as a
# user with sudo. The parts and $TESTS narrow `./bootstrap check`.
source "$REDOUBT_SOURCE/tests/release/trees.sh"

account=$1
use_tree "$account"
case $account in
    root)
        home=/root
        must apt_install git
        ;;
    user)
        home=/home/user
        must apt_install git sudo
        [[ -d $TREE$home ]] || must inside useradd --create-home user
        echo 'user ALL=(ALL) NOPASSWD: ALL' >"$TREE/etc/sudoers.d/user"
        ;;
    *) bail "the account is root or user" ;;
esac

# logged_in SCRIPT: from the account's home, with the PATH of a login.
logged_in() {
    inside env TESTS="${TESTS:-}" runuser --login "$account" --shell /bin/bash \
        --whitelist-environment TESTS,http_proxy --command "$1"
}

# Its output is the reader's only sign of progress.
readme_check() {
    logged_in "cd redoubt && ./bootstrap check $*" 2>&1 | tee check.log | sed -u 's/^/# /'
}

# Runs in the tree: waits for the URI that `serve` prints, and uses it.
serve_and_use() {
    local server uri
    cd redoubt || return
    ./bootstrap serve >../serve.log 2>&1 &
    server=$!
    until uri=$(grep -som1 "nbd+unix://[^ ']*" ../serve.log); do
        kill -0 "$server" || { cat ../serve.log && return 1; }
        sleep 1
    done
    head -c 1M /dev/urandom >../payload
    nbdcopy --flush ../payload "$uri" && cmp -n 1M ../payload <(nbdcopy "$uri" -) &&
        kill "$server" && wait "$server"
}

must git -C "$REDOUBT_SOURCE" bundle create "$TREE/srv/redoubt.bundle" HEAD
must logged_in 'rm -rf serve.log .local/share/redoubt .config/redoubt'
if [[ -d $TREE$home/redoubt ]]; then
    must logged_in 'cd redoubt && git fetch origin HEAD && git checkout --force FETCH_HEAD'
else
    must logged_in 'git clone /srv/redoubt.bundle redoubt'
fi

ok "as $account on Debian $DEBIAN, ./bootstrap serve serves a volume" \
    logged_in "$(declare -f serve_and_use); serve_and_use"
readme_check "${@:2}"
is "./bootstrap check passes" $? 0
is "the clone is left clean" "$(logged_in 'git -C redoubt status --short' 2>&1)" ""
done_testing
