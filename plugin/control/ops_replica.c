/* SPDX-License-Identifier: BSD-3-Clause */
/* Replication. */
#include "control/operation.h"

const struct operation replica_operations[] = {
    {0},
};
