/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Files of pre-shared TLS keys, with a line USER:KEY for each. nbdkit and libnbd read such a file
 * only during a handshake, and say nothing useful if it is amiss. No message here quotes a key.
 */
#ifndef REDOUBT_COMMON_PSK_H
#define REDOUBT_COMMON_PSK_H

#include "common/problem.h"

#include <stdbool.h>

struct psk_summary {
    char first_user[64]; /* needs no escaping in a URI */
    unsigned keys;       /* at least one */
    bool exposed;        /* every user of the host can read the file */
};

/*
 * Refuses a file of which nbdkit would misread any line. It cannot be given a tidy copy instead:
 * it resolves the path, so that would have to be a file with a name.
 */
int psk_check_for_server(const char *path, struct psk_summary *summary, struct problem *problem);

/* An NBD URI whose tls-psk-file, if it has one, is a tidy copy in this process's memory. */
struct psk_uri {
    char *text;
    int fd;
};

/* Close it once the TLS handshake is over. Closing is harmless after a failure. */
int psk_uri_open(const char *uri, struct psk_uri *tidy, struct problem *problem);
void psk_uri_close(struct psk_uri *tidy);

#endif
