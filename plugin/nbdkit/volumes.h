/* SPDX-License-Identifier: BSD-3-Clause */
/* The volumes of this server. Those of these that return an int give 0, or -1 after reporting. */
#ifndef REDOUBT_NBDKIT_VOLUMES_H
#define REDOUBT_NBDKIT_VOLUMES_H

#include "volume/open_volume.h"

struct volumes_settings {
    char *file, *directory; /* one of them, absolute */
    const char *key_command;
    struct passphrase *passphrase; /* from a key file; opening wipes it */
    bool no_key;
    struct open_volume_options options; /* with the cache budget of all volumes together */
};

/* Learns their names, and touches none of them. */
int volumes_find(const struct volumes_settings *settings);
/* Next, before nbdkit forks. Of a directory, it is enough that one volume opens. */
int volumes_open(struct volumes_settings *settings);
/* After it: threads and control sockets. */
int volumes_start(void);
/* Checkpoints and wipes the keys. Requests fail from then on. Any thread may call it, repeatedly.
 */
int volumes_stop(void);
/* Once no connection is left. */
void volumes_free(void);

size_t volumes_count(void);
struct open_volume *volumes_at(size_t index);
/* The open_volume_name that `name` stands for, whichever way it spells its accents; or NULL. */
const char *volumes_spelling(const char *name);
/* The volume that the empty export name stands for: NULL if the directory held several. */
struct open_volume *volumes_default(void);

#endif
