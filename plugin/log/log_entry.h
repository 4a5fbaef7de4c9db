/* SPDX-License-Identifier: BSD-3-Clause */
/* An entry as it is stored and sent, the same on every machine. One that was read is untrusted. */
#ifndef REDOUBT_LOG_LOG_ENTRY_H
#define REDOUBT_LOG_LOG_ENTRY_H

#include "crypto/hash.h"

#include <endian.h>
#include <jansson.h>

enum log_outcome {
    LOG_DONE,
    LOG_PASSED,
    LOG_FAILED,
};

/* The numbers are little-endian, and the texts need not end in a NUL. */
struct log_entry {
    uint64_t origin; /* the log that it was first written to */
    uint64_t index;  /* in its chain, from 0 */
    uint64_t number; /* in both chains of its origin, from 1 */
    uint64_t wall_ms;
    uint8_t previous[HASH_BYTES];
    uint8_t recent; /* 1 in the chain of recent entries, 0 in that of kept ones */
    uint8_t outcome;
    uint8_t weakens;
    char event[21];
    char details[376]; /* a JSON object, with the caller as "by" */
};

_Static_assert(sizeof(struct log_entry) == 464, "the format has no padding");

/* Of any stored number. It then fits JSON, and leaves room to count on. */
static inline uint64_t log_number(uint64_t stored)
{
    return le64toh(stored) & (INT64_MAX >> 1);
}

/* Leaves its place in the log unset. Details that do not fit are shortened, and then dropped. */
void log_entry_make(struct log_entry *entry, const char *event, const json_t *details,
                    json_t *caller);

void log_entry_hash(const struct log_entry *entry, uint8_t hash[HASH_BYTES]);
bool log_entry_is(const struct log_entry *entry, const char *event);
bool log_entries_share_chain(const struct log_entry *a, const struct log_entry *b);
json_t *log_entry_details(const struct log_entry *entry); /* NULL if they are malformed */

/* As `redoubt log --json` shows it. */
json_t *log_entry_describe(const struct log_entry *entry);

#endif
