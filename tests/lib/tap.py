# SPDX-License-Identifier: BSD-3-Clause
"""TAP for tests written in Python. Importing this moves into an empty scratch directory."""

import atexit
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback

SCRATCH = tempfile.mkdtemp()
os.chdir(SCRATCH)
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
# Leave through the exit handlers when the time limit strikes.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

_results = []


def note(text):
    for line in str(text).splitlines():
        print(f"# {line}")


def ok(passed, description, diagnosis=""):
    _results.append(bool(passed))
    print(f"{'ok' if passed else 'not ok'} {len(_results)} - {description}")
    if not passed:
        note(diagnosis)
    return bool(passed)


def equal(got, wanted, description):
    if got == wanted:
        return ok(True, description)
    return ok(False, description, f"got: {got!r:.400}\nwanted: {wanted!r:.400}")


def skip(description, reason):
    """Only for a missing privilege or kernel feature, which `reason` names."""
    ok(True, f"{description} # SKIP {reason}")


def _fault(text):
    """Fails the test, even if an exception is caught or a result ignored."""
    with open(f"{os.environ['TEST_REPORTS']}/fault.{os.getpid()}", "a") as report:
        print(text, file=report)


def bail(reason):
    print(f"Bail out! {reason}")
    _fault(f"bailed out: {reason}")
    sys.exit(1)


def skip_all(reason):
    """Likewise, before the first test point."""
    if _results:
        bail(f"too late to skip the whole test: {reason}")
    print(f"1..0 # SKIP {reason}")
    sys.exit(0)


def skip_main_job(reason):
    """skip_all for a test of the main job, which CI as root has to run."""
    if os.environ.get("CI") and os.geteuid() == 0:
        bail(f"CI may not skip the main job: {reason}")
    skip_all(reason)


def eventually(condition, seconds=90):
    """Polls until `condition()` is true, and returns its last value.

    It is meant for `ok`, but giving up fails the test whatever becomes of the value.
    """
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    if not value:
        _fault(f"gave up waiting at:\n{''.join(traceback.format_stack(limit=4)[:-1])}")
    return value


def wait_for(condition, seconds=90):
    """The same for what the rest depends on; giving up ends the test."""
    if value := eventually(condition, seconds):
        return value
    raise TimeoutError("waited in vain")


def done():
    print(f"1..{len(_results)}")
    sys.exit(0 if _results and all(_results) else 1)
