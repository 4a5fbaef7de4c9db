/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The plain reference: what a volume must show, as arrays of blocks. It knows nothing of trees,
 * journals or sharing. It follows a few short stretches of the volume; all else stays a hole.
 */
#ifndef REDOUBT_TESTS_SIM_MODEL_H
#define REDOUBT_TESTS_SIM_MODEL_H

#include "store/api/versions.h"

#define MODEL_VERSIONS_MAX 40
#define MODEL_NAME_BYTES 16
#define STRETCHES_MAX 32

/* Consecutive blocks of the volume, and where they start in a version's array. */
struct stretch {
    uint64_t first_block;
    unsigned count;
    unsigned index;
};

struct terrain {
    struct stretch stretches[STRETCHES_MAX];
    unsigned stretch_count;
    unsigned block_count;
};

/* One value of a block, and those that a crash may bring back instead. Never changed. */
struct value {
    const uint8_t *bytes;
    const struct value *fallback;
};

struct model_version {
    enum version_kind kind;
    char name[MODEL_NAME_BYTES];
    struct version_id id; /* none until the volume has told it */
    uint64_t size;
    struct value *blocks;
    uint8_t cipher, compression; /* of a snapshot */
    bool ballast; /* a snapshot that only takes up space: its contents are not followed */
    uint8_t verdict;
    uint8_t keyslots_stamp;   /* of the slots that it was received with, or 0 */
    unsigned holders;         /* bit n: holder n + 1 */
    uint64_t locked_until_ms; /* on the volume's clock */
    uint64_t owed_until_ms;   /* the same deadline in true elapsed time */
};

/* A copy by assignment has its own catalog, and shares the arrays of blocks. */
struct model {
    const struct terrain *terrain;
    struct model_version versions[MODEL_VERSIONS_MAX];
    unsigned count;
    uint64_t capacity;
    uint8_t cipher, compression;
    uint8_t keyslots_stamp; /* the byte that fills the first slot */
    bool replica;
};

extern const uint8_t model_hole[BLOCK_BYTES];

/* Memory that lasts until model_forget_all. */
void *model_allocate(size_t bytes);
void model_forget_all(void);

/* Adds a version with the present contents of `source`, or with holes if that is NULL. */
struct model_version *model_add(struct model *model, enum version_kind kind, const char *name,
                                const struct model_version *source);
void model_remove(struct model *model, const struct model_version *version);
struct model_version *model_find(struct model *model, enum version_kind kind, const char *name);

/* All heads have the volume's size. */
void model_grow(struct model *model, uint64_t size);

/* Changes part of a block; NULL writes zeros. The old value stays as a fallback. */
void model_write(struct value *block, const uint8_t *bytes, size_t offset, size_t length);

/* What the heads show now is durable: no fallbacks are left. */
void model_flush(struct model *model);
void model_flush_version(const struct model *model, struct model_version *version);

static inline bool model_is_writable(const struct model_version *version)
{
    return version->kind == VERSION_HEAD || version->kind == VERSION_CLONE;
}

static inline uint8_t model_keyslots_stamp(const struct model *model,
                                           const struct model_version *snapshot)
{
    return snapshot->keyslots_stamp ? snapshot->keyslots_stamp : model->keyslots_stamp;
}

/* How many bytes of the stretch lie within the version's size. */
uint64_t stretch_bytes(const struct stretch *stretch, const struct model_version *version);

#endif
