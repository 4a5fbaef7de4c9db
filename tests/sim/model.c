/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/model.h"

#include "common/bytes.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define CHUNK_BYTES ((size_t)4 << 20)

const uint8_t model_hole[BLOCK_BYTES];

/* Chunks are kept from one episode to the next, which saves faulting their pages in again. */
struct chunk {
    struct chunk *next;
    size_t used;
    uint8_t bytes[CHUNK_BYTES];
};

static struct chunk *chunks;

void *model_allocate(size_t bytes)
{
    assert(bytes <= CHUNK_BYTES);
    struct chunk **link = &chunks;
    while (*link && (*link)->used + bytes > CHUNK_BYTES)
        link = &(*link)->next;
    if (!*link) {
        void *chunk; /* not from malloc, which the simulator may have made to fail */
        if (posix_memalign(&chunk, 16, sizeof **link) != 0)
            abort();
        *link = memset(chunk, 0, sizeof **link);
    }
    void *memory = (*link)->bytes + (*link)->used;
    (*link)->used += divide_up(bytes, sizeof(void *)) * sizeof(void *);
    return memory;
}

void model_forget_all(void)
{
    for (struct chunk *chunk = chunks; chunk; chunk = chunk->next)
        chunk->used = 0;
}

struct model_version *model_add(struct model *model, enum version_kind kind, const char *name,
                                const struct model_version *source)
{
    assert(model->count < MODEL_VERSIONS_MAX);
    struct model_version *version = &model->versions[model->count++];
    *version = (struct model_version){
        .kind = kind,
        .size = source ? source->size : 0,
        .blocks = model_allocate(model->terrain->block_count * sizeof *version->blocks),
        .cipher = model->cipher,
        .compression = model->compression,
    };
    (void)snprintf(version->name, sizeof version->name, "%s", name);
    for (unsigned i = 0; i < model->terrain->block_count; i++)
        version->blocks[i] = (struct value){source ? source->blocks[i].bytes : model_hole, NULL};
    return version;
}

void model_remove(struct model *model, const struct model_version *version)
{
    size_t index = (size_t)(version - model->versions);
    model->count--;
    memmove(&model->versions[index], &model->versions[index + 1],
            (model->count - index) * sizeof *version);
}

struct model_version *model_find(struct model *model, enum version_kind kind, const char *name)
{
    for (unsigned i = 0; i < model->count; i++) {
        struct model_version *version = &model->versions[i];
        if (version->kind == kind && (kind == VERSION_HEAD || strcmp(version->name, name) == 0))
            return version;
    }
    return NULL;
}

void model_grow(struct model *model, uint64_t size)
{
    for (unsigned i = 0; i < model->count; i++)
        if (model_is_writable(&model->versions[i]))
            model->versions[i].size = size;
}

void model_write(struct value *block, const uint8_t *bytes, size_t offset, size_t length)
{
    struct value *old = model_allocate(sizeof *old);
    *old = *block;
    *block = (struct value){model_hole, old};
    if (!bytes && (length == BLOCK_BYTES || old->bytes == model_hole))
        return;

    uint8_t *merged = model_allocate(BLOCK_BYTES);
    if (length < BLOCK_BYTES)
        memcpy(merged, old->bytes, BLOCK_BYTES);
    memcpy(merged + offset, bytes ? bytes : model_hole, length);
    if (!all_zero(merged, BLOCK_BYTES))
        block->bytes = merged;
}

void model_flush_version(const struct model *model, struct model_version *version)
{
    for (unsigned i = 0; i < model->terrain->block_count; i++)
        version->blocks[i].fallback = NULL;
}

void model_flush(struct model *model)
{
    for (unsigned i = 0; i < model->count; i++)
        if (model_is_writable(&model->versions[i]))
            model_flush_version(model, &model->versions[i]);
}

uint64_t stretch_bytes(const struct stretch *stretch, const struct model_version *version)
{
    return min_u64(stretch->count * BLOCK_BYTES,
                   excess(version->size, stretch->first_block * BLOCK_BYTES));
}
