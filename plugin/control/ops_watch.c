/* SPDX-License-Identifier: BSD-3-Clause */
/* What the snapshotter and the file server ask for. */
#include "control/operation.h"

const struct operation watch_operations[] = {
    {0},
};
