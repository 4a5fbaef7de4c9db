/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes an empty replica, which takes no key. */
#ifndef REDOUBT_ADMIN_REMOTE_NEW_REPLICA_H
#define REDOUBT_ADMIN_REMOTE_NEW_REPLICA_H

#include "store/api/volume.h"

#include <jansson.h>

/* Whether a failure to open a volume may only mean that there is none there yet. */
bool may_be_vacant(int error);

/*
 * At a new path, in an empty file or on a blank device; -EEXIST for anything else. Of `spec` it
 * uses id, size, key slots and capacity. The size is a sender's word, so the default capacity never
 * takes the last tenth of the filesystem's free space.
 */
int new_replica(const char *path, const struct volume_spec *spec, struct problem *problem);

/*
 * Looks, and changes nothing: {vacant, mount, filesystem, fault}. The middle two are as in
 * mount_point.h. `fault` says why no replica could be made or written there, of a volume of that
 * size if it is not 0.
 */
json_t *new_replica_place(const char *path, uint64_t size, uint64_t capacity);

#endif
