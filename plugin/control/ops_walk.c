/* SPDX-License-Identifier: BSD-3-Clause */
/* Jobs over whole trees. */
#include "control/operation.h"

const struct operation walk_operations[] = {
    {0},
};
