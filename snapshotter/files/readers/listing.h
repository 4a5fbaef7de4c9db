/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Folders keep their entries in the order of names or hashes. A listing gives them in the order of
 * their ids, so that whoever asks for the status of each reads the records once, front to back.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_READERS_LISTING_H
#define REDOUBT_SNAPSHOTTER_FILES_READERS_LISTING_H

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

/* `note` is whatever the reader added with the entry. */
typedef int listing_visitor(void *context, const char *name, uint32_t id, uint16_t note);

struct folder_listing {
    listing_visitor *visit;
    void *context;
    GArray *keys;   /* uint64_t: the id in the upper half, the place in `names` in the lower */
    GString *names; /* for each entry its note, its name and a NUL */
};

struct folder_listing listing_start(listing_visitor *visit, void *context);
/* Leaves out "." and "..". If memory is short, visits the entries so far and returns the result. */
int listing_add(struct folder_listing *listing, const char *name, size_t length, uint32_t id,
                uint16_t note);
/* Visits the remaining entries unless `result` is other than 0, and frees them. */
int listing_finish(struct folder_listing *listing, int result);

#endif
