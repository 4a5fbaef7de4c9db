/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks of a volume's settings, for making it and for changing it. They need no lock. */
#ifndef REDOUBT_STORE_PARAMETERS_H
#define REDOUBT_STORE_PARAMETERS_H

#include "store/volume_state.h"

int parameters_check_size(uint64_t size, struct problem *problem);
int parameters_check_capacity(struct io *io, uint64_t capacity, struct problem *problem);
int parameters_check_encoding(uint8_t cipher, enum compression compression,
                              struct problem *problem);

#endif
