/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps an nbdkit older than 1.34 alive when a client hangs up on its replies. */
#ifndef REDOUBT_HANGUPS_H
#define REDOUBT_HANGUPS_H

/* Call before any thread starts. Does nothing in an nbdkit that needs no help. */
void hangups_guard(void);

#endif
