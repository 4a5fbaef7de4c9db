/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/map_ref.h"

#include "store/head.h"

struct ref map_ref(struct volume *volume, struct version_id id, unsigned level, uint64_t leaf)
{
    struct view view;
    struct link link = {0};
    volume_lock(volume);
    if (version_view(volume, id, NULL, &view) != 0 ||
        tree_find(&volume->cache, &view.map, (struct place){level, leaf}, NULL, &link) != 0)
        link = (struct link){0};
    volume_unlock(volume);
    return link.ref;
}
