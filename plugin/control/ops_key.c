/* SPDX-License-Identifier: BSD-3-Clause */
/* Key slots, and loading and unloading the key. */
#include "control/operation.h"

const struct operation key_operations[] = {
    {0},
};
