/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/role_filter.h"

#include "admin/remote/new_replica.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"
#include "ops/replication.h"
#include "volume/describe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct role_filter {
    const char *path;
    struct control_options options;
    struct terms terms;
    struct control *control; /* NULL while resting */
};

struct role_filter *role_filter_new(const char *path, const struct control_options *options,
                                    const struct terms *terms)
{
    struct role_filter *filter = malloc(sizeof *filter);
    if (filter)
        *filter = (struct role_filter){path, *options, *terms, NULL};
    return filter;
}

int role_filter_rest(struct role_filter *filter, struct problem *problem)
{
    int error = control_close(filter->control, problem);
    filter->control = NULL;
    return error;
}

void role_filter_free(struct role_filter *filter)
{
    if (filter)
        (void)role_filter_rest(filter, NULL);
    free(filter);
}

static bool is(const char *operation, const char *name)
{
    return strcmp(operation, name) == 0;
}

static int create_replica(struct role_filter *filter, json_t *arguments, struct problem *problem)
{
    const char *id, *keyslots;
    json_int_t size;
    struct volume_spec spec = {.capacity = filter->terms.capacity};
    if (json_unpack(arguments, "{s:s, s:I, s:s}", "id", &id, "size", &size, "keyslots",
                    &keyslots) != 0 ||
        !hex_decode(id, spec.id, sizeof spec.id) ||
        !hex_decode(keyslots, spec.keyslots.slot, sizeof spec.keyslots.slot))
        return problem_set(problem, -EINVAL, "the request for a new replica is malformed");
    spec.size = (uint64_t)size;
    int error = role_filter_rest(filter, problem);
    return error ? error : new_replica(filter->path, &spec, problem);
}

static int set_number(json_t *arguments, const char *key, uint64_t value, struct problem *problem)
{
    if (json_object_set_new(arguments, key, json_integer((json_int_t)value)) != 0)
        return problem_set(problem, -ENOMEM, "out of memory");
    return 0;
}

int terms_to_arguments(const struct terms *terms, json_t *arguments, struct problem *problem)
{
    int error = 0;
    if (terms->lock_ms || terms->no_lock)
        error = set_number(arguments, "lock_ms", terms->lock_ms, problem);
    if (!error && (terms->keep_ms || terms->no_pruning))
        error = set_number(arguments, "keep_ms", terms->keep_ms, problem);
    return error;
}

static int name_puller(const char *puller, const char *operation, json_t *arguments,
                       struct problem *problem)
{
    AUTO_FREE char *name = text_format("pulled by %s", puller);
    if (is(operation, "replica.note") &&
        json_object_set_new(arguments, "destination", describe_text(name)) != 0)
        return problem_set(problem, -ENOMEM, "out of memory");
    return set_number(arguments, "holder", holder_for(puller, 0), problem);
}

/* Which operations a role has at all is for the control layer to say, and to enforce. */
static int impose_terms(const struct role_filter *filter, const char *operation, json_t *arguments,
                        struct problem *problem)
{
    const struct terms *terms = &filter->terms;
    if (filter->options.role == ROLE_SENDER &&
        (is(operation, "replica.hold") || is(operation, "replica.hold_keyless") ||
         is(operation, "replica.recall") || is(operation, "replica.note")))
        return name_puller(terms->puller, operation, arguments, problem);
    if (filter->options.role != ROLE_RECEIVER)
        return 0;

    if (is(operation, "replica.receive")) {
        json_object_clear(arguments);
        return terms_to_arguments(terms, arguments, problem);
    }
    if (is(operation, "replica.settle")) {
        json_object_del(arguments, "lock_ms");
        json_object_del(arguments, "keep_ms");
        return terms_to_arguments(terms, arguments, problem)
                   ?: set_number(arguments, "own_max_lag_ms", terms->max_lag_ms, problem);
    }
    if (is(operation, "replica.lock"))
        return set_number(arguments, "grant_ms", terms->grant_ms, problem);
    if (!terms->allow_read && is(operation, "replica.excerpt"))
        return set_number(arguments, "allowance", terms->test_bytes, problem);
    if (!terms->allow_read && (operation_sends(operation) || is(operation, "replica.fetch")))
        return problem_set(problem, -EACCES,
                           "the replica does not let its sender read it: add --allow-read to its "
                           "'redoubt remote receiver' command");
    return 0;
}

int role_filter_send(struct role_filter *filter, const struct control_request *request,
                     json_t **result, struct problem *problem)
{
    struct control_request passed = *request;
    if (!passed.arguments)
        passed.arguments = json_object();
    if (result)
        *result = NULL;
    if (filter->options.role == ROLE_RECEIVER && is(request->operation, "replica.create")) {
        int error = create_replica(filter, passed.arguments, problem);
        json_decref(passed.arguments);
        return error;
    }
    if (filter->options.role == ROLE_RECEIVER && is(request->operation, "replica.place")) {
        if (result)
            *result = new_replica_place(filter->path, member_number(passed.arguments, "size"),
                                        filter->terms.capacity);
        json_decref(passed.arguments);
        return 0;
    }

    int error = impose_terms(filter, request->operation, passed.arguments, problem);
    if (!error && !filter->control &&
        !(filter->control = control_new(filter->path, &filter->options)))
        error = problem_set(problem, -ENOMEM, "out of memory");
    if (!error)
        return control_send(filter->control, &passed, result, problem);
    json_decref(passed.arguments);
    return error;
}
