# SPDX-License-Identifier: BSD-3-Clause
"""Gives image_calls.c a cluster."""

import os
import subprocess
import sys

from rig import POOL

sys.exit(subprocess.call([f"{os.environ['REDOUBT_BUILD']}/tests/ceph/image_calls", f"{POOL}/new"]))
