# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# TAP for tests written in bash. Sourcing this moves into an empty scratch directory, $SCRATCH.
# A test ends with done_testing.
set -u -o pipefail

tap_points=0
tap_failures=0
tap_cleanups=()
tap_private=$(mktemp -d) || exit
SCRATCH=$tap_private/s
mkdir "$SCRATCH" && cd "$SCRATCH" || exit

# What the command of the last ok, not_ok, fails or must printed, on both streams.
OUTPUT=

note() {
    printf '%s\n' "$*" | sed 's/^/# /'
}

# tap_fault TEXT: fails the test, even from a subshell or with the output redirected.
tap_fault() {
    echo "$*" >>"$TEST_REPORTS/fault.$BASHPID"
}

bail() {
    echo "Bail out! $*"
    tap_fault "bailed out: $*"
    exit 1
}

# Bash calls this. A mistyped command must not pass for one that refuses, or prints nothing.
command_not_found_handle() {
    tap_fault "command not found: $1"
    return 127
}

# tap_report STATUS DESCRIPTION [DIAGNOSIS]
tap_report() {
    tap_points=$((tap_points + 1))
    if (($1 == 0)); then
        echo "ok $tap_points - $2"
        return 0
    fi
    tap_failures=$((tap_failures + 1))
    echo "not ok $tap_points - $2"
    note "${3:-}"
    return 1
}

# Runs in this shell and through a file, so that functions can set variables and start daemons.
tap_capture() {
    local tap_status=0 tap_file=$tap_private/output.$BASHPID.${#FUNCNAME[@]}
    "$@" >"$tap_file" 2>&1 || tap_status=$?
    OUTPUT=$(tr -d '\0' <"$tap_file")
    rm -f "$tap_file"
    return $tap_status
}

# ok DESCRIPTION COMMAND...: the command succeeds.
ok() {
    tap_capture "${@:2}"
    tap_report $? "$1" "${*:2}"$'\n'"$OUTPUT"
}

# not_ok DESCRIPTION COMMAND...: the command answers "no" with status 1, as test and grep do. Other
# statuses mean misuse, a missing file or a crash. For a program's refusal, use `fails`.
not_ok() {
    fails "$1" 1 '' "${@:2}"
}

# fails DESCRIPTION STATUS REGEX COMMAND...: the command exits with STATUS and says REGEX.
fails() {
    local tap_status=0
    tap_capture "${@:4}" || tap_status=$?
    [[ $tap_status == "$2" && $OUTPUT =~ $3 ]]
    tap_report $? "$1" "${*:4}"$'\n'"wanted status $2 and /$3/, got $tap_status and: $OUTPUT"
}

# is DESCRIPTION GOT WANTED
is() {
    [[ $2 == "$3" ]]
    tap_report $? "$1" "got: $2"$'\n'"wanted: $3"
}

# like DESCRIPTION GOT REGEX
like() {
    [[ $2 =~ $3 ]]
    tap_report $? "$1" "got: $2"$'\n'"wanted: /$3/"
}

# skip DESCRIPTION REASON: only for a missing privilege or kernel feature.
skip() {
    tap_report 0 "$1 # SKIP $2"
}

# skip_all REASON: likewise, before the first test point.
skip_all() {
    ((tap_points == 0)) || bail "too late to skip the whole test: $1"
    echo "1..0 # SKIP $1"
    exit 0
}

# skip_main_job REASON: skip_all for a test of the main job, which CI as root has to run.
skip_main_job() {
    [[ -z ${CI:-} ]] || ((EUID != 0)) || bail "CI may not skip the main job: $1"
    skip_all "$1"
}

# must COMMAND...: set-up that the rest depends on.
must() {
    tap_capture "$@" && return
    note "$OUTPUT"
    bail "failed: $*"
}

# eventually COMMAND...: polls until the command succeeds, for $WAIT_SECONDS at most. It is meant
# for `ok`, but giving up fails the test whatever becomes of the status.
eventually() {
    local deadline=$((SECONDS + ${WAIT_SECONDS:-90}))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tap_fault "gave up waiting for: $*"
            return 1
        fi
        sleep 0.05
    done
}

# wait_for COMMAND...: the same for what the rest depends on; giving up ends the test.
wait_for() {
    eventually "$@" || bail "waited in vain"
}

# defer COMMAND...: runs when the test ends, however it ends; the last deferred runs first.
defer() {
    tap_cleanups+=("$(printf '%q ' "$@")")
}

done_testing() {
    echo "1..$tap_points"
    exit $((tap_failures > 0 || tap_points == 0))
}

tap_clean_up() {
    local status=$? i log
    cd / || exit
    if ((status != 0)); then
        for log in "$SCRATCH"/*.log; do
            [[ -s $log ]] && note "--- ${log##*/}"$'\n'"$(tail -n 40 "$log")"
        done
    fi
    for ((i = ${#tap_cleanups[@]} - 1; i >= 0; i--)); do
        eval "${tap_cleanups[i]}" >/dev/null 2>&1
    done
    rm -rf --one-file-system "$tap_private"
    exit $status
}
trap tap_clean_up EXIT
trap 'exit 143' INT TERM
