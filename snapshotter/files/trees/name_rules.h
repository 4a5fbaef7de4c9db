/* SPDX-License-Identifier: BSD-3-Clause */
/* What a file's name says of how it came about. Whether it is damaged never depends on this. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_NAME_RULES_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_NAME_RULES_H

#include <stdbool.h>

/* Lock files, thumbnails and half-made downloads, which come and go all day. */
bool name_is_temporary(const char *name);

const char *name_extension(const char *name); /* without its dot; "" if it has none */

/* False for what people and programs rename files to: .jpg, .bak, .log.1 and the like. */
bool name_gains_odd_extension(const char *old, const char *new);

/* Whether that is what rotating a log appends to its name: ".1", "-20240131.gz", ".old". */
bool name_end_is_rotation(const char *end);

#endif
