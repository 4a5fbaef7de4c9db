/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What is written to a read-only export, as when a mount replays its journal. It stays in memory,
 * because it is not encrypted. Thread-safe.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_FUSE_OVERLAY_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_FUSE_OVERLAY_H

#include "admin/fileserver/relay/upstream.h"

struct overlay;

struct overlay *overlay_new(struct upstream *below);
void overlay_free(struct overlay *overlay); /* takes NULL */

int overlay_write(struct overlay *overlay, const void *source, uint32_t length, uint64_t offset);

/* Lays it over what has been read from the export. */
void overlay_apply(struct overlay *overlay, void *target, uint32_t length, uint64_t offset);

#endif
