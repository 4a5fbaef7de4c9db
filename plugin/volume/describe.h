/* SPDX-License-Identifier: BSD-3-Clause */
/* Versions as operations report them. */
#ifndef REDOUBT_VOLUME_DESCRIBE_H
#define REDOUBT_VOLUME_DESCRIBE_H

#include "store/api/versions.h"

#include <jansson.h>

/* The values of struct version_notes. They are stored, so new ones go at the end. */
enum snapshot_origin {
    ORIGIN_ADMIN,
    ORIGIN_ROLLBACK,
    ORIGIN_SCHEDULE,
    ORIGIN_FILESERVER,
    ORIGIN_RECEIVED,
    ORIGIN_DEMOTE,
    ORIGIN_ALARM,
    ORIGIN_REPLICATE,
};

enum snapshot_verdict {
    VERDICT_NONE,
    VERDICT_CLEAN,
    VERDICT_SUSPECT,
    VERDICT_BLIND,
    VERDICT_DOUBTFUL,
};

enum snapshot_validation {
    VALIDATION_NONE,
    VALIDATION_PASSED,
    VALIDATION_FAILED,
    VALIDATION_INCONCLUSIVE,
};

/* As JSON spells them: "rollback", "suspect", "passed". NULL past the last. */
const char *origin_name(unsigned origin);
const char *verdict_name(unsigned verdict);
const char *validation_name(unsigned validation);

/*
 * A snapshot or a clone, as its list shows it: name, parent, time, time_ms, size, generation,
 * changed_bytes, mapped_bytes, stored_bytes and ciphers, and for a snapshot also id, age_ms,
 * locked, lock_remaining_ms, locked_until, held, origin, verdict and validation.
 */
json_t *describe_version(struct volume *volume, const struct version_info *info, uint64_t clock_ms);

/* Any text, such as a path, as a JSON string. If it is not UTF-8, '?' stands for what is not ASCII.
 */
json_t *describe_text(const char *text);
/* The same, but null for an empty text. */
json_t *describe_optional(const char *text);

struct slots_text {
    char text[KEYSLOT_COUNT * 40];
};

/* The slots that lack their public half: "the key in slot 1 and the recovery key in slot 2". */
struct slots_text describe_lacking_slots(const struct keyslots *keyslots);

/* The ids of all versions of one kind, oldest first, to be freed. */
int list_versions(struct volume *volume, enum version_kind kind, struct version_id **ids,
                  size_t *count);

#endif
