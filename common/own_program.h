/* SPDX-License-Identifier: BSD-3-Clause */
/* For commands that run other commands of this same `redoubt`. */
#ifndef REDOUBT_COMMON_OWN_PROGRAM_H
#define REDOUBT_COMMON_OWN_PROGRAM_H

const char *own_program(void);

#endif
