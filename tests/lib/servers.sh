# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Volumes and servers for tests. Everything started here is stopped when the test ends.
source "$REDOUBT_SOURCE/tests/lib/tap.sh"

export REDOUBT_KEY_FILE=$SCRATCH/key
(umask 077 && echo 'a passphrase for tests' >"$REDOUBT_KEY_FILE")

CHEAP_KDF=(--kdf-memory 8M --kdf-time 0.01s)

# The running processes, by name.
declare -A PID=()

# make_volume PATH SIZE [CREATE-OPTION...]
make_volume() {
    must redoubt create "$1" --size "$2" "${CHEAP_KDF[@]}" "${@:3}"
}

# has_ended PID
has_ended() {
    [[ ! -e /proc/$1 ]] || grep -qs '^State:.*zombie' "/proc/$1/status"
}

# spawn NAME COMMAND...: starts a background process whose output is added to NAME.log.
spawn() {
    "${@:2}" >>"$SCRATCH/$1.log" 2>&1 &
    PID[$1]=$!
    defer stop "$1"
}

# reap NAME: waits for it to end, and returns its exit status.
reap() {
    local pid=${PID[$1]}
    unset "PID[$1]"
    eventually has_ended "$pid" || kill -KILL "$pid"
    wait "$pid" 2>/dev/null
}

# stop NAME [SIGNAL]: signals it if it still runs, and returns its exit status.
stop() {
    [[ ${PID[$1]:-} ]] || return 0
    kill "-${2:-TERM}" "${PID[$1]}" 2>/dev/null
    reap "$1"
}

# family PID: the process and all its descendants.
family() {
    local child
    echo "$1"
    for child in $(pgrep -P "$1"); do
        family "$child"
    done
}

# crash NAME: SIGKILL for the process and everything that it started.
crash() {
    local pid pids
    mapfile -t pids < <(family "${PID[$1]}")
    kill -STOP "${pids[@]}"
    kill -KILL "${pids[@]}"
    # The shell would announce the death.
    reap "$1" 2>/dev/null
    for pid in "${pids[@]}"; do
        wait_for has_ended "$pid"
    done
}

ended_or() {
    has_ended "$1" || "${@:2}"
}

# await NAME COMMAND...: waits until the command succeeds; bails if the process ends first.
await() {
    if ! eventually ended_or "${PID[$1]}" "${@:2}" || has_ended "${PID[$1]}"; then
        bail "$1 did not start"
    fi
}

# uri NAME [EXPORT]: of the server of that name.
uri() {
    echo "nbd+unix:///${2:-}?socket=$SCRATCH/$1.sock"
}

# start_server NAME VOLUME-OR-DIRECTORY [SERVE-OPTION...]: on the socket NAME.sock.
start_server() {
    spawn "$1" redoubt serve "${@:2}" --unix "$SCRATCH/$1.sock"
    await "$1" nbd_answers "$(uri "$1")"
}

# start_nbdkit NAME NBDKIT-ARGUMENT...: likewise, with plain nbdkit.
start_nbdkit() {
    rm -f "$SCRATCH/$1.sock"
    spawn "$1" nbdkit --foreground --unix "$SCRATCH/$1.sock" "${@:2}"
    await "$1" nbd_answers "$(uri "$1")"
}

# nbd_answers URI: whether a server there completes its greeting, whatever it exports.
nbd_answers() {
    nbd_python -c 'h.set_opt_mode(True)' -c "h.connect_uri('$1')" -c 'h.opt_abort()'
}

# nbd_python NBDSH-ARGUMENT...: nbdsh, under the interpreter that has its module.
nbd_python() {
    "$PYTHON" -m nbd "$@"
}

# port_is_open PORT
port_is_open() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp{,6}
}

# Prints a port that nothing listens on, from below the range that the kernel hands to clients.
free_port() {
    local port
    while port=$((11000 + SRANDOM % 21000)) && port_is_open $port; do :; done
    echo $port
}
