/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/hints.h"

#define PAGE_HINTS (4096 / sizeof(struct hint))
#define PAGES (HINTS_BYTES / 4096)
#define PROBES 16

/* Neighbouring ids share a page, so that memory follows the number of files. */
static struct hint *slot_of(struct hint *table, uint32_t id)
{
    const uint64_t first_page = (id / PAGE_HINTS * 0x9e3779b97f4a7c15) >> 40;
    struct hint *slot = NULL;
    for (unsigned probe = 0; probe < PROBES; probe++) {
        slot = &table[(first_page + probe) % PAGES * PAGE_HINTS + id % PAGE_HINTS];
        if (slot->id == id || slot->id == 0)
            break;
    }
    return slot;
}

void hint_put(struct hint *table, uint64_t id, uint64_t folder)
{
    const struct hint hint = {(uint32_t)id, (uint32_t)folder};
    struct hint *slot = slot_of(table, hint.id);
    /* A borrowed table is copied where it is written to. */
    if (slot->id != hint.id || slot->folder != hint.folder)
        *slot = hint;
}

uint64_t hint_get(struct hint *table, uint64_t id)
{
    const struct hint *slot = slot_of(table, (uint32_t)id);
    return slot->id == (uint32_t)id ? slot->folder : 0;
}
