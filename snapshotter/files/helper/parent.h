/* SPDX-License-Identifier: BSD-3-Clause */
/* The helper's side of protocol.h. It exits when its parent has gone. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_HELPER_PARENT_H
#define REDOUBT_SNAPSHOTTER_FILES_HELPER_PARENT_H

#include "common/problem.h"
#include "snapshotter/files/protocol.h"
#include "snapshotter/files/trees/hints.h"

#include <jansson.h>

/* Takes the descriptors that come first. */
void parent_meet(void);
struct hint *parent_hints(void);

json_t *parent_next_request(int *input); /* `input` gets a descriptor or -1 */
/* Drops `result`. */
void parent_answer(int error, json_t *result, const struct problem *problem);

/* `bytes` lasts until the next call of any of these. */
int parent_read(const char *snapshot, uint64_t offset, size_t length, const uint8_t **bytes,
                struct problem *problem);
int parent_diff(const char *old, const char *new, uint64_t offset, json_t **page,
                struct problem *problem);

void parent_emit(json_t *item); /* drops it */
void parent_output(const void *bytes, size_t length, uint64_t hole);

/* A name as it travels, and back, for free. */
json_t *wire_name(const char *name);
char *wire_member(const json_t *object, const char *key);

#endif
