/* SPDX-License-Identifier: BSD-3-Clause */
/* Ends the server soon after a signal, even though nbdkit waits for idle clients for ever. */
#ifndef REDOUBT_NBDKIT_STOPPING_H
#define REDOUBT_NBDKIT_STOPPING_H

/* Call after the fork. 0, or -1 after reporting. */
int stopping_watch(void);

/* nbdkit has got to its own clean-up, so the watch is over. */
void stopping_unwatch(void);

#endif
