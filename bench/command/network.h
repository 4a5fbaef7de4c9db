/* SPDX-License-Identifier: BSD-3-Clause */
/* Network namespaces which nothing else on the machine can reach. */
#ifndef REDOUBT_BENCH_COMMAND_NETWORK_H
#define REDOUBT_BENCH_COMMAND_NETWORK_H

#include "common/problem.h"

#include <stdint.h>

struct network {
    int own, host; /* namespaces; both 0 unless it is open */
};

/* Like the parsers of units.h: 1gbit or 100mbit, in bits per second. */
const char *parse_link_rate(const char *text, uint64_t *rate);

/* With only a loopback link. `rate` is in bits per second; 0 leaves the link unshaped. */
int network_open(struct network *network, uint64_t rate, struct problem *problem);
void network_close(struct network *network);

#define PAIR_NEAR_ADDRESS "192.0.2.10"
#define PAIR_FAR_ADDRESS "192.0.2.5"

/* Two, joined by a veth pair. We move to the near one for good. Close `far` even if it fails. */
int network_open_pair(struct network *far, struct problem *problem);

/*
 * Sockets made and programs started between these two are inside. We do not simply stay there,
 * because older kernels connect nbd devices only from the host's namespace.
 */
int network_enter(const struct network *network, struct problem *problem);
void network_leave(const struct network *network);

#endif
