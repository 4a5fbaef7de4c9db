/* SPDX-License-Identifier: BSD-3-Clause */
/* Where volumes are, and what they are called. */
#ifndef REDOUBT_VOLUME_LOCATION_H
#define REDOUBT_VOLUME_LOCATION_H

#include "common/child.h"

#define VOLUME_SUFFIX ".rdbt"
#define DIRECTORY_VOLUMES_MAX 256

/*
 * To be freed; NULL on failure. Symbolic links are kept, since a link's name is the volume's, and
 * rbd:POOL/IMAGE stays as it is.
 */
char *absolute_path(const char *path);

/* To be freed: office for /srv/office.rdbt. NULL if out of memory. */
char *volume_name_of(const char *path);

/* To be freed: a name for a replica behind a shell command, whose arguments may hold secrets. */
char *label_for_command(const char *command);

/* -EINVAL if that name cannot be an export's. */
int volume_name_check(const char *path, struct problem *problem);

/*
 * Adds `path` to `found`, with the spelling of accents that the file has in its directory, if it is
 * there. -ENOTUNIQ if that could be several files.
 */
int volume_path_find(const char *path, struct words *found, struct problem *problem);

/* Adds the paths of a directory's volumes, in the order of their names. -ENOENT if it has none. */
int volumes_in_directory(const char *directory, struct words *paths, struct problem *problem);

#endif
