/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/policy_report.h"

#include "admin/cli/output.h"
#include "admin/commands/policy_probe.h"
#include "common/child.h"
#include "common/units.h"
#include "snapshotter/notify/delivery.h"
#include "volume/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

int policy_from_option(const struct invocation *invocation, struct policy *policy)
{
    const char *path = option_text(invocation, "policy");
    struct problem problem;

    policy_default(policy);
    if (!path || strcmp(path, "default") == 0)
        return EXIT_DONE;

    int error = policy_read(path, policy, &problem);

    if (error == -ENOENT)
        return fail("%s; check the path, or use the built-in one with --policy default",
                    problem.text);
    return error ? fail("%s", problem.text) : EXIT_DONE;
}

static void explain_schedules(const struct policy *policy)
{
    struct table *table = table_new(WORDS("SCHEDULE", ">EVERY", ">KEPT", ">LOCKED", ">SNAPSHOTS"));
    uint64_t longest_lock_ms = 0;

    for (unsigned i = 0; i < policy->tier_count; i++) {
        const struct tier *tier = &policy->tiers[i];

        table_cell(table, "%s", tier->name);
        table_cell(table, "%s", format_duration(tier->every_ms).text);
        table_cell(table, "%s", format_duration(tier->keep_ms).text);
        table_cell(table, "%s", tier->lock_ms ? format_duration(tier->lock_ms).text : "no");
        table_cell(table, "%" PRIu64, tier->keep_ms / tier->every_ms);
        if (tier->lock_ms > longest_lock_ms)
            longest_lock_ms = tier->lock_ms;
    }
    table_print(table);
    printf("\nSnapshots are taken %s. At most %s of work on the volume is without one.\n",
           policy->only_if_changed ? "only when something changed" : "even when nothing changed",
           format_duration(policy->tiers[0].every_ms).text);
    if (longest_lock_ms)
        printf("Locked snapshots reach back %s; nobody can delete them early, even for space.\n",
               format_duration(longest_lock_ms).text);
    else
        puts(
            "Warning: no schedule locks its snapshots, so an admin's account can delete them all.");
    printf("With under %" PRIu64
           "%% of the capacity free, short-lived snapshots last two minutes.\n",
           policy->low_space_percent);
}

static void explain_job(const char *name, uint64_t every_ms)
{
    printf("%s: %s%s.\n", name, every_ms ? "every " : "never",
           every_ms ? format_duration(every_ms).text : "");
}

static void explain_routes(const struct policy *policy)
{
    struct event_route routes[ROUTES_MAX];
    const unsigned count = routes_of(policy, routes);

    for (unsigned i = 0; i < count; i++)
        printf("%s%s", i ? ", " : "Routes: ", routes[i].name);
    if (count)
        puts(".");
    if (!policy_reaches_somebody(policy))
        puts("Warning: an alarm would reach nobody. Set mail or webhook under [notify].");
    if (policy->hook[0])
        printf("Hook: %s\n", policy->hook);
}

static json_t *describe_notify(const struct policy *policy)
{
    struct event_route routes[ROUTES_MAX];
    const unsigned count = routes_of(policy, routes);
    json_t *names = json_array();

    for (unsigned i = 0; i < count; i++)
        json_array_append_new(names, json_string(routes[i].name));
    return json_pack("{s:o, s:I, s:I, s:I, s:I}", "routes", names, "heartbeat_every_ms",
                     policy->notify.heartbeat_every_ms, "remind_ms", policy->notify.remind_every_ms,
                     "digest_ms", policy->notify.digest_every_ms, "grace_ms",
                     policy->notify.grace_ms);
}

static void explain_replica(const struct policy *policy, const struct policy_replica *replica)
{
    printf("Replica: %s, which gets %s snapshots%s.\n",
           replica->via[0] ? replica->via : replica->to, replica->only,
           strcmp(replica->only, "locked") == 0 ? " and the newest" : "");
    explain_job("  Replication", replica->every_ms);
    explain_job("  Restore test", policy_restore_test_ms(policy, replica));
}

static json_t *describe_replica(const struct policy_replica *replica)
{
    return json_pack("{s:o, s:o, s:o, s:I, s:s, s:I, s:o, s:b}", "name",
                     describe_optional(replica->name), "to", describe_optional(replica->to), "via",
                     describe_optional(replica->via), "every_ms", replica->every_ms, "only",
                     replica->only, "limit", replica->limit, "credentials",
                     describe_optional(replica->credentials), "allow_http", replica->allow_http);
}

static json_t *describe_replicas(const struct policy *policy)
{
    json_t *replicas = json_array();

    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++)
        if (policy_replica_is_set(&policy->replicas[i]))
            json_array_append_new(replicas, describe_replica(&policy->replicas[i]));
    return replicas;
}

static void explain(const struct policy *policy)
{
    explain_schedules(policy);
    printf("Detection is %s. An alarm locks the last clean snapshots for %s%s.\n",
           policy->detect ? "on" : "off", format_duration(policy->alarm_lock_ms).text,
           policy->alarm_read_only ? " and makes the volume read-only" : "");
    printf("The file server may ask for %" PRIu64 " snapshots, which are kept %s.\n",
           policy->fileserver_quota, format_duration(policy->fileserver_keep_ms).text);
    explain_job("Validation", policy->validate_every_ms);
    explain_job("Scrub", policy->scrub_every_ms);
    if (!policy_replicates(policy))
        explain_job("Replication", 0);
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++)
        if (policy_replica_is_set(&policy->replicas[i]))
            explain_replica(policy, &policy->replicas[i]);
    printf("Event history: %s\n",
           policy->events_file[0] ? policy->events_file : "VOL.events.jsonl");
    explain_routes(policy);
    printf("Metrics: %s\n", policy->metrics_file[0] ? policy->metrics_file : "none");
}

static json_t *describe_policy(const struct policy *policy)
{
    json_t *schedules = json_array();

    for (const struct tier *tier = policy->tiers; tier < policy->tiers + policy->tier_count; tier++)
        json_array_append_new(schedules,
                              json_pack("{s:o, s:I, s:I, s:I}", "name", describe_text(tier->name),
                                        "every_ms", tier->every_ms, "keep_ms", tier->keep_ms,
                                        "lock_ms", tier->lock_ms));
    return json_pack(
        "{s:o, s:{s:b, s:I}, s:{s:b}, s:{s:I, s:b}, s:{s:o, s:o}, s:{s:I, s:I}, s:{s:I}, s:{s:I}, "
        "s:o, s:o, s:{s:o}, s:o, s:{s:I}}",
        "schedules", schedules, "snapshots", "only_if_changed", policy->only_if_changed,
        "low_space_percent", policy->low_space_percent, "detection", "enabled", policy->detect,
        "alarm", "lock_ms", policy->alarm_lock_ms, "read_only", policy->alarm_read_only, "events",
        "file", describe_optional(policy->events_file), "hook", describe_optional(policy->hook),
        "fileserver", "quota", policy->fileserver_quota, "keep_ms", policy->fileserver_keep_ms,
        "validation", "every_ms", policy->validate_every_ms, "scrub", "every_ms",
        policy->scrub_every_ms, "replication", describe_replica(&policy->replicas[0]), "replicas",
        describe_replicas(policy), "metrics", "file", describe_optional(policy->metrics_file),
        "notify", describe_notify(policy), "restore_test", "every_ms",
        policy->restore_test_every_ms);
}

int policy_report(const struct invocation *invocation, const struct policy *policy)
{
    if (invocation->json)
        (void)print_result(invocation, describe_policy(policy), NULL);
    else
        explain(policy);
    return policy_probe(invocation, policy);
}

int serve_policy_check(struct invocation *invocation)
{
    struct policy policy;

    if (!option_given(invocation, "policy"))
        return fail_usage(invocation, "--check explains a policy; name one with --policy");

    int status = policy_from_option(invocation, &policy);

    return status == EXIT_DONE ? policy_report(invocation, &policy) : status;
}
