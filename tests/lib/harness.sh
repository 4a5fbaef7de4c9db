#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# The test libraries themselves: a test that does not test must not pass.
source "$REDOUBT_SOURCE/tests/lib/tap.sh"

run_test() {
    env --chdir="$REDOUBT_BUILD" "$REDOUBT_SOURCE/tests/lib/run-test" "$SCRATCH/$1"
}

# in_bash LINE...
in_bash() {
    printf '%s\n' "source ${REDOUBT_SOURCE@Q}/tests/lib/tap.sh" WAIT_SECONDS=0 "$@" \
        'ok last true' done_testing >t.sh
    run_test t.sh
}

# in_python LINE...
in_python() {
    printf '%s\n' 'import tap' "$@" 'tap.ok(True, "last")' 'tap.done()' >t.py
    run_test t.py
}

ok "a sound test passes" in_bash 'wait_for true' 'ok soon eventually true' 'not_ok no false'
fails "a wait that gives up ends the test" 99 'Bail out' in_bash 'wait_for false'
fails "an ignored wait fails it, even in a subshell" 99 'gave up' in_bash '(eventually false)'
fails "not_ok refuses a mistyped subcommand" 1 'not ok 1' in_bash 'not_ok no redoubt scurb'
fails "and a missing file" 1 'not ok 1' in_bash 'not_ok no grep word absent'
fails "a mistyped command fails anywhere" 99 'not found: gerp' in_bash 'gerp word | cat'
fails "skip_all comes too late after a point" 99 'too late' in_bash 'ok a true' 'skip_all why'
CI='' fails "outside CI the main job may be skipped" 0 SKIP in_bash 'skip_main_job why'

ok "a sound test passes in Python" in_python 'tap.ok(tap.eventually(lambda: 1), "soon")'
fails "a wait that gives up ends it" 99 TimeoutError in_python 'tap.wait_for(lambda: 0, 0)'
fails "an ignored wait fails it" 99 'gave up' in_python 'tap.eventually(lambda: 0, 0)'
fails "skip_all comes too late" 99 'too late' in_python 'tap.ok(1, "a")' 'tap.skip_all("why")'

if ((EUID == 0)); then
    CI=true fails "in CI the main job may not be skipped" 99 'main job' in_bash 'skip_main_job why'
    CI=true fails "nor in Python" 99 'main job' in_python 'tap.skip_main_job("why")'
else
    skip "the main job in CI" "only root has to run it"
fi
done_testing
