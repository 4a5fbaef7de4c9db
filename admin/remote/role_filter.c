/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/role_filter.h"

#include "admin/remote/new_replica.h"
#include "common/hex.h"
#include "ops/ops_replica.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct gate {
    const char *path;
    struct control_options options;
    struct terms terms;
    struct control *control; /* NULL while resting */
};

struct gate *gate_new(const char *path, const struct control_options *options,
                      const struct terms *terms)
{
    struct gate *gate = malloc(sizeof *gate);
    if (gate)
        *gate = (struct gate){path, *options, *terms, NULL};
    return gate;
}

int gate_rest(struct gate *gate, struct problem *problem)
{
    int error = control_close(gate->control, problem);
    gate->control = NULL;
    return error;
}

void gate_free(struct gate *gate)
{
    if (gate)
        (void)gate_rest(gate, NULL);
    free(gate);
}

static bool is(const char *operation, const char *name)
{
    return strcmp(operation, name) == 0;
}

static int create_replica(struct gate *gate, json_t *arguments, struct problem *problem)
{
    const char *id, *keyslots;
    json_int_t size;
    struct volume_spec spec = {.capacity = gate->terms.capacity};
    if (json_unpack(arguments, "{s:s, s:I, s:s}", "id", &id, "size", &size, "keyslots",
                    &keyslots) != 0 ||
        !hex_decode(id, spec.id, sizeof spec.id) ||
        !hex_decode(keyslots, &spec.keyslots, sizeof spec.keyslots))
        return problem_set(problem, -EINVAL, "the request for a new replica is malformed");
    spec.size = (uint64_t)size;
    int error = gate_rest(gate, problem);
    return error ? error : new_replica(gate->path, &spec, problem);
}

static int set_number(json_t *arguments, const char *key, uint64_t value, struct problem *problem)
{
    if (json_object_set_new(arguments, key, json_integer((json_int_t)value)) != 0)
        return problem_set(problem, -ENOMEM, "out of memory");
    return 0;
}

/* Which operations a role has at all is for the control layer to say, and to enforce. */
static int impose_terms(const struct gate *gate, const char *operation, json_t *arguments,
                        struct problem *problem)
{
    const struct terms *terms = &gate->terms;
    if (gate->options.role == ROLE_SENDER &&
        (is(operation, "replica.hold") || is(operation, "replica.hold_keyless")))
        return set_number(arguments, "holder", holder_for(terms->puller, 0), problem);
    if (gate->options.role != ROLE_RECEIVER)
        return 0;

    if (is(operation, "replica.receive")) {
        json_object_clear(arguments);
        int error = set_number(arguments, "lock_ms", terms->lock_ms, problem);
        return error ? error : set_number(arguments, "keep_ms", terms->keep_ms, problem);
    }
    if (is(operation, "replica.lock"))
        return set_number(arguments, "grant_ms", terms->grant_ms, problem);
    if (!terms->allow_read && (operation_sends(operation) || is(operation, "replica.fetch")))
        return problem_set(problem, -EACCES,
                           "the replica does not let its sender read it: add --allow-read to its "
                           "'redoubt remote receiver' command");
    return 0;
}

int gate_send(struct gate *gate, const struct control_request *request, json_t **result,
              struct problem *problem)
{
    struct control_request passed = *request;
    if (!passed.arguments)
        passed.arguments = json_object();
    if (result)
        *result = NULL;
    if (gate->options.role == ROLE_RECEIVER && is(request->operation, "replica.create")) {
        int error = create_replica(gate, passed.arguments, problem);
        json_decref(passed.arguments);
        return error;
    }

    int error = impose_terms(gate, request->operation, passed.arguments, problem);
    if (!error && !gate->control && !(gate->control = control_new(gate->path, &gate->options)))
        error = problem_set(problem, -ENOMEM, "out of memory");
    if (!error)
        return control_send(gate->control, &passed, result, problem);
    json_decref(passed.arguments);
    return error;
}
