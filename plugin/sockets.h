/* SPDX-License-Identifier: BSD-3-Clause */
/* Tuning of the sockets that nbdkit accepts. */
#ifndef REDOUBT_SOCKETS_H
#define REDOUBT_SOCKETS_H

/* For a new connection. Best effort: whatever fails only costs speed. */
void sockets_widen(void);

#endif
