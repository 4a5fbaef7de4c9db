/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/inventory.h"

#include "common/hex.h"
#include "common/name.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(struct inventory *inventory)
{
    if (inventory->count < inventory->room)
        return true;
    size_t room = inventory->room ? 2 * inventory->room : 64;
    struct listed *grown =
        room <= VERSIONS_MAX ? reallocarray(inventory->snapshots, room, sizeof *grown) : NULL;
    if (!grown)
        return false;
    inventory->snapshots = grown;
    inventory->room = room;
    return true;
}

static void add_item(void *context, json_t *item)
{
    struct inventory *inventory = context;
    const char *name, *fingerprint;
    json_int_t parent, wall_ms, size;
    int locked;
    uint8_t bytes[FINGERPRINT_BYTES];
    if (json_unpack(item, "[s, s, I, b, I, I]", &name, &fingerprint, &parent, &locked, &wall_ms,
                    &size) != 0 ||
        version_name_fault(name) || !hex_decode(fingerprint, bytes, sizeof bytes) ||
        (uint64_t)parent > inventory->count || !make_room(inventory)) {
        inventory->malformed = true;
        return;
    }
    struct listed *listed = &inventory->snapshots[inventory->count++];
    *listed = (struct listed){
        .parent = (uint32_t)parent, .wall_ms = wall_ms, .size = (uint64_t)size, .locked = locked};
    (void)snprintf(listed->name, sizeof listed->name, "%s", name);
    (void)snprintf(listed->fingerprint, sizeof listed->fingerprint, "%s", fingerprint);
}

static int load(struct peer *peer, json_t *arguments, struct inventory *inventory,
                struct problem *problem)
{
    inventory_free(inventory);
    const struct control_request request = {.operation = "replica.list",
                                            .arguments = arguments,
                                            .stream = -1,
                                            .item = add_item,
                                            .context = inventory};
    json_t *summary = NULL;
    int error = peer_send(peer, &request, &summary, problem);
    if (error)
        return error;
    inventory->summary = summary;
    uint8_t id[VOLUME_ID_BYTES];
    if (inventory->malformed || !hex_decode(inventory_text(inventory, "id"), id, sizeof id))
        return problem_set(problem, -EPROTO,
                           "a list of snapshots arrived malformed: check the far end's version");
    return 0;
}

int inventory_load(struct peer *peer, struct inventory *inventory, struct problem *problem)
{
    return load(peer, NULL, inventory, problem);
}

int inventory_load_newest(struct peer *peer, unsigned count, struct inventory *inventory,
                          struct problem *problem)
{
    return load(peer, count ? json_pack("{s:i}", "newest", (int)count) : NULL, inventory, problem);
}

int inventory_load_to_match(struct peer *peer, const struct inventory *other,
                            struct inventory *inventory, struct problem *problem)
{
    if (other->count > LIST_PART_MAX)
        return inventory_load(peer, inventory, problem);
    json_t *names = json_array();
    for (size_t i = 0; i < other->count; i++)
        if (json_array_append_new(names, json_string(other->snapshots[i].name)) != 0) {
            json_decref(names);
            return problem_set(problem, -ENOMEM, "out of memory");
        }
    return load(peer, json_pack("{s:o}", "names", names), inventory, problem);
}

bool inventory_is_partial(const struct inventory *inventory)
{
    return json_is_true(json_object_get(inventory->summary, "partial"));
}

void inventory_free(struct inventory *inventory)
{
    json_decref(inventory->summary);
    free(inventory->snapshots);
    *inventory = (struct inventory){0};
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int inventory_compare(struct inventory *inventory, const struct inventory *other,
                      struct problem *problem)
{
    const char **sorted = calloc(other->count + 1, sizeof *sorted);
    if (!sorted)
        return problem_set(problem, -ENOMEM, "out of memory");
    for (size_t i = 0; i < other->count; i++)
        sorted[i] = other->snapshots[i].fingerprint;
    qsort(sorted, other->count, sizeof *sorted, by_text);
    for (size_t i = 0; i < inventory->count; i++) {
        const char *fingerprint = inventory->snapshots[i].fingerprint;
        inventory->snapshots[i].common =
            bsearch(&fingerprint, sorted, other->count, sizeof *sorted, by_text) != NULL;
    }
    free(sorted);
    return 0;
}

struct listed *inventory_by_name(const struct inventory *inventory, const char *name)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (strcmp(inventory->snapshots[i].name, name) == 0)
            return &inventory->snapshots[i];
    return NULL;
}

struct listed *inventory_by_typed_name(const struct inventory *inventory, const char *name)
{
    struct name_search search = {.wanted = name};
    struct listed *best = NULL;
    for (size_t i = 0; i < inventory->count; i++)
        if (name_offer(&search, inventory->snapshots[i].name))
            best = &inventory->snapshots[i];
    return name_search_result(&search) ? NULL : best;
}

struct listed *inventory_by_fingerprint(const struct inventory *inventory, const char *fingerprint)
{
    for (size_t i = 0; fingerprint && i < inventory->count; i++)
        if (strcmp(inventory->snapshots[i].fingerprint, fingerprint) == 0)
            return &inventory->snapshots[i];
    return NULL;
}

struct listed *inventory_parent(const struct inventory *inventory, const struct listed *snapshot)
{
    return snapshot->parent ? &inventory->snapshots[snapshot->parent - 1] : NULL;
}

struct listed *inventory_last_common(const struct inventory *inventory)
{
    for (size_t i = inventory->count; i-- > 0;)
        if (inventory->snapshots[i].common)
            return &inventory->snapshots[i];
    return NULL;
}

const char *inventory_text(const struct inventory *inventory, const char *key)
{
    const char *text = json_string_value(json_object_get(inventory->summary, key));
    return text ? text : "";
}
