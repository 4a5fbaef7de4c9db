/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/snapshot_list.h"

#include "common/name.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>

struct loader {
    struct snapshot_list *history;
    size_t room;
    int error;
};

static void add_entry(void *context, json_t *item)
{
    struct loader *loader = context;
    struct snapshot_list *history = loader->history;
    const char *name;
    json_int_t generation, wall_ms, arrived_ms, locked_until_ms, changed_bytes, size, parent;
    int held, origin, verdict, validation;

    if (json_unpack(item, "[sIIIIIbiiiII]", &name, &generation, &wall_ms, &arrived_ms,
                    &locked_until_ms, &changed_bytes, &held, &origin, &verdict, &validation, &size,
                    &parent) != 0) {
        loader->error = -EPROTO;
        return;
    }
    if (history->count == loader->room) {
        struct listed_snapshot *more =
            reallocarray(history->entries, 2 * loader->room + 64, sizeof(*more));

        if (!more) {
            loader->error = -ENOMEM;
            return;
        }
        history->entries = more;
        loader->room = 2 * loader->room + 64;
    }

    struct listed_snapshot *entry = &history->entries[history->count++];

    *entry = (struct listed_snapshot){
        "",     generation, wall_ms,    arrived_ms, locked_until_ms, changed_bytes, held,
        origin, verdict,    validation, size,       parent,          false};
    snprintf(entry->name, sizeof(entry->name), "%s", name);
}

static void mark_line(struct snapshot_list *history, uint64_t end)
{
    for (size_t i = history->count; i-- > 0;) {
        history->entries[i].in_line = history->entries[i].generation == end;
        if (history->entries[i].in_line)
            end = history->entries[i].parent;
    }
}

int snapshot_list_load(struct control *control, size_t newest, struct snapshot_list *history,
                       struct problem *problem)
{
    struct loader loader = {.history = history};
    struct control_request request = {.operation = "watch.history",
                                      .arguments = json_pack("{s:I}", "newest", (json_int_t)newest),
                                      .item = add_entry,
                                      .context = &loader};
    json_t *result = NULL;

    snapshot_list_free(history);

    int error = control_send(control, &request, &result, problem);

    if (!error && loader.error)
        error = problem_set(problem, loader.error, "cannot list the snapshots: %s",
                            error_text(loader.error));
    history->clock_ms = json_integer_value(json_object_get(result, "clock_ms"));
    history->wall_ms = wall_clock_ms();
    history->last_clean = json_integer_value(json_object_get(result, "last_clean"));
    mark_line(history, json_integer_value(json_object_get(result, "end")));
    json_decref(result);
    if (error)
        snapshot_list_free(history);
    return error;
}

void snapshot_list_free(struct snapshot_list *history)
{
    free(history->entries);
    *history = (struct snapshot_list){0};
}

struct listed_snapshot *snapshot_list_find(const struct snapshot_list *history, uint64_t generation)
{
    for (size_t i = history->count; i-- > 0;)
        if (history->entries[i].generation == generation)
            return &history->entries[i];
    return NULL;
}

int snapshot_list_named(const struct snapshot_list *history, const char *name,
                        const struct listed_snapshot **found, struct problem *problem)
{
    struct name_search search = {.wanted = name};

    for (size_t i = 0; i < history->count; i++)
        if (name_offer(&search, history->entries[i].name))
            *found = &history->entries[i];
    if (name_search_result(&search) == 0)
        return 0;
    problem_set(problem, 0, "there is no snapshot named '%s'; `redoubt snapshot list` lists them",
                name);
    return -ENOENT;
}

const struct listed_snapshot *snapshot_list_next(const struct snapshot_list *history,
                                                 const struct listed_snapshot *entry)
{
    for (size_t i = entry ? (size_t)(entry - history->entries) + 1 : 0; i < history->count; i++)
        if (history->entries[i].in_line)
            return &history->entries[i];
    return NULL;
}

const struct listed_snapshot *snapshot_list_before(const struct snapshot_list *history,
                                                   uint64_t generation)
{
    for (size_t i = history->count; i-- > 0;)
        if (history->entries[i].in_line && history->entries[i].generation < generation)
            return &history->entries[i];
    return snapshot_list_next(history, NULL);
}
