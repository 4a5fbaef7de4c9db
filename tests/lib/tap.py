# SPDX-License-Identifier: BSD-3-Clause
"""TAP for tests written in Python. Importing this moves into an empty scratch directory."""

import atexit
import os
import shutil
import signal
import sys
import tempfile
import time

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


def skip_all(reason):
    print(f"1..0 # SKIP {reason}")
    sys.exit(0)


def wait_for(condition, seconds=90):
    """Polls until `condition()` is true, and returns its last value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def done():
    print(f"1..{len(_results)}")
    sys.exit(0 if _results and all(_results) else 1)
