/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt notify test */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/policy_report.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "snapshotter/notify/events.h"
#include "volume/location.h"

#include <string.h>

#define POLL_MS 100
#define START_WAIT_MS 3000 /* for a snapshotter that has just been started */

static bool is_testing(const json_t *routes)
{
    for (size_t i = 0; i < json_array_size(routes); i++)
        if (member_flag(json_array_get(routes, i), "testing"))
            return true;
    return false;
}

static int test_here(struct invocation *invocation, json_t **routes)
{
    struct policy policy;
    const int status = policy_from_option(invocation, &policy);
    if (status)
        return status;
    AUTO_FREE char *name = volume_name_of(invocation->operands[0]);
    struct courier *courier = name ? courier_start(&policy, name, NULL) : NULL;
    if (!courier)
        return fail("out of memory or threads");
    json_t *event = event_for_test(name);
    courier_send(courier, ERRAND_TEST, event);
    json_decref(event);
    while (is_testing(*routes = courier_report(courier))) {
        json_decref(*routes);
        sleep_ms(POLL_MS);
    }
    courier_stop(courier);
    return EXIT_DONE;
}

/* Gives `routes` once a running snapshotter has finished that test, or with 0 any time. */
static int await_snapshotter(struct invocation *invocation, uint64_t test, json_t **routes)
{
    const uint64_t began = monotonic_ms();
    for (*routes = NULL; !*routes; sleep_ms(POLL_MS)) {
        json_t *reply = NULL;
        const int status = session_call(invocation, "status", NULL, &reply);
        const json_t *snapshotter = json_object_get(reply, "snapshotter");
        json_t *reported = json_object_get(snapshotter, "routes");
        const bool runs = reported && !member_flag(snapshotter, "lapsed");
        if (runs &&
            (!test || (member_number(snapshotter, "test") >= test && !is_testing(reported))))
            *routes = json_incref(reported);
        json_decref(reply);
        if (status)
            return status;
        if (!runs && monotonic_ms() - began > START_WAIT_MS)
            return fail("no snapshotter runs for %s, so an alarm would reach nobody. Start it and "
                        "its server, or try a policy's routes with --policy FILE",
                        invocation->operands[0]);
    }
    return EXIT_DONE;
}

static int test_in_snapshotter(struct invocation *invocation, json_t **routes)
{
    json_t *before = NULL, *reply = NULL;
    int status = await_snapshotter(invocation, 0, &before);
    if (!status)
        status = session_call(invocation, "snapshotter.ask_for_test", NULL, &reply);
    if (!status)
        status = await_snapshotter(invocation, member_number(reply, "test"), routes);
    json_decref(before);
    json_decref(reply);
    return status;
}

static void print_outcomes(const json_t *outcomes)
{
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        const json_t *outcome = json_array_get(outcomes, i);
        const char *error = member_text(outcome, "error");
        printf("%s: %s%s\n", member_text(outcome, "route"), *error ? "FAILED: " : "sent", error);
    }
}

static int report(const struct invocation *invocation, const json_t *routes)
{
    json_t *outcomes = json_array();
    bool failed = false, reaches_somebody = false;
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        failed |= *member_text(route, "test_error") != '\0';
        reaches_somebody |= strcmp(member_text(route, "name"), "syslog") != 0;
        json_array_append_new(outcomes,
                              json_pack("{s:s, s:O?}", "route", member_text(route, "name"), "error",
                                        json_object_get(route, "test_error")));
    }
    print_result(invocation, outcomes, print_outcomes);
    if (!reaches_somebody)
        return fail(
            "an alarm would reach nobody. Set mail or webhook under [notify] in a policy file");
    return failed ? EXIT_FAILED : EXIT_DONE;
}

static int run_test(struct invocation *invocation)
{
    json_t *routes = NULL;
    int status = option_given(invocation, "policy") ? test_here(invocation, &routes)
                                                    : test_in_snapshotter(invocation, &routes);
    if (!status)
        status = report(invocation, routes);
    json_decref(routes);
    return status;
}

static const struct command_option options[] = {
    {"policy", OPTION_TEXT, "FILE", "try this file's routes instead, from this command"},
    {0},
};

static const struct command test_command = {
    .name = "notify test",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "Send a test message by every route, and show what became of it",
    .details = "The running snapshotter sends it, with the same rights as it would an alarm. The "
               "exit status is 1 if a route fails, or there is none.",
    .example = "redoubt notify test office.rdbt",
    .takes = TAKES_JSON,
    .options = {options},
    .run = run_test,
};
COMMAND(test_command)
