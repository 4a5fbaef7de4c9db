/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/notify/outbox.h"

#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"

#include <errno.h>
#include <string.h>

static void free_letter(void *letter)
{
    json_decref(((struct letter *)letter)->event);
    g_free(letter);
}

unsigned outbox_routes_of_kinds(const struct outbox *outbox, unsigned kinds)
{
    unsigned routes = 0;

    for (unsigned i = 0; i < outbox->route_count; i++)
        routes |= (kinds >> outbox->routes[i].kind & 1) << i;
    return routes;
}

static json_t *route_names(const struct outbox *outbox, unsigned routes)
{
    json_t *names = json_array();

    for (unsigned i = 0; i < outbox->route_count; i++)
        if (routes >> i & 1)
            json_array_append_new(names, json_string(outbox->routes[i].name));
    return names;
}

static unsigned routes_named(const struct outbox *outbox, const json_t *names)
{
    unsigned routes = 0;

    for (size_t n = 0; n < json_array_size(names); n++)
        for (unsigned i = 0; i < outbox->route_count; i++)
            if (g_strcmp0(json_string_value(json_array_get(names, n)), outbox->routes[i].name) == 0)
                routes |= 1U << i;
    return routes;
}

/* What waited for a route that is gone, such as a mistyped address, goes to those that are new. */
static void take_stored(struct outbox *outbox, json_t *stored)
{
    const unsigned lasting = outbox_routes_of_kinds(outbox, LASTING_KINDS);
    const unsigned added = lasting & ~routes_named(outbox, json_object_get(stored, "routes"));
    const json_t *letters = json_object_get(stored, "letters");

    for (size_t i = 0; i < json_array_size(letters); i++) {
        json_t *event = json_object_get(json_array_get(letters, i), "event");
        const json_t *names = json_object_get(json_array_get(letters, i), "routes");
        const unsigned routes = routes_named(outbox, names) & lasting;
        const bool orphaned = (size_t)__builtin_popcount(routes) < json_array_size(names);

        if (json_is_object(event))
            outbox_add(outbox, event, routes | (orphaned ? added : 0), false);
    }
    json_object_update(outbox->memory, json_object_get(stored, "memory"));
}

int outbox_load(struct outbox *outbox, const char *path, struct problem *problem)
{
    AUTO_FREE char *text = NULL;
    const int error = path ? file_read(path, &text, problem) : -ENOENT;

    outbox->letters = g_ptr_array_new_with_free_func(free_letter);
    outbox->memory = json_object();
    if (error)
        return error == -ENOENT ? 0 : error;

    json_error_t fault;
    json_t *stored = json_loads(text, 0, &fault);

    if (!stored)
        return problem_set(problem, -EBADMSG, "%s is damaged: %s", path, fault.text);
    take_stored(outbox, stored);
    json_decref(stored);
    return 0;
}

char *outbox_text(const struct outbox *outbox)
{
    const unsigned lasting = outbox_routes_of_kinds(outbox, LASTING_KINDS);
    json_t *letters = json_array();

    for (unsigned i = 0; i < outbox->letters->len; i++) {
        const struct letter *letter = outbox->letters->pdata[i];

        if (!letter->once && letter->routes & lasting)
            json_array_append_new(letters,
                                  json_pack("{s:O, s:o}", "event", letter->event, "routes",
                                            route_names(outbox, letter->routes & lasting)));
    }

    json_t *stored = json_pack("{s:o, s:o, s:O}", "routes", route_names(outbox, lasting), "letters",
                               letters, "memory", outbox->memory);
    char *text = json_dumps(stored, JSON_COMPACT);

    json_decref(stored);
    return text;
}

void outbox_free(struct outbox *outbox)
{
    g_ptr_array_unref(outbox->letters);
    json_decref(outbox->memory);
}

static bool is_urgent(const struct letter *letter)
{
    return letter->once || strcmp(member_text(letter->event, "event"), "alarm") == 0;
}

static void drop_one(struct outbox *outbox)
{
    struct letter *chosen = NULL;

    for (unsigned i = 0; i < outbox->letters->len; i++) {
        struct letter *letter = outbox->letters->pdata[i];

        if (!letter->busy && (!chosen || (is_urgent(chosen) && !is_urgent(letter))))
            chosen = letter;
    }
    g_ptr_array_remove(outbox->letters, chosen);
}

bool outbox_add(struct outbox *outbox, json_t *event, unsigned routes, bool once)
{
    const bool is_full = outbox->letters->len == OUTBOX_LETTERS_MAX;

    if (!routes)
        return false;
    if (is_full)
        drop_one(outbox);

    struct letter *letter = g_new(struct letter, 1);

    *letter = (struct letter){.event = json_deep_copy(event), .routes = routes, .once = once};
    g_ptr_array_add(outbox->letters, letter);
    return is_full;
}

struct letter *outbox_next(const struct outbox *outbox, unsigned route, uint64_t now_ms)
{
    struct letter *chosen = NULL;

    for (unsigned i = 0; i < outbox->letters->len; i++) {
        struct letter *letter = outbox->letters->pdata[i];

        if (letter->routes >> route & 1 && letter->due_ms[route] <= now_ms &&
            (!chosen || (is_urgent(letter) && !is_urgent(chosen))))
            chosen = letter;
    }
    return chosen;
}

void outbox_settle(struct outbox *outbox, struct letter *letter, unsigned route)
{
    letter->routes &= ~(1U << route);
    if (!letter->routes)
        g_ptr_array_remove(outbox->letters, letter);
}
