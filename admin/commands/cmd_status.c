/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt status */
#include "admin/commands/cmd_status.h"

#include "admin/cli/deadline.h"
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "common/units.h"
#include "volume/growth.h"
#include "volume/replica_terms.h"

#include <inttypes.h>
#include <string.h>

static struct phrase size_at(const json_t *object, const char *key)
{
    return format_size(member_number(object, key));
}

static void print_identity(const json_t *status)
{
    printf("Volume:       %s (%s)\n", member_text(status, "name"), member_text(status, "path"));
    printf("Id:           %s\n", member_text(status, "id"));
    printf("State:        %s", member_flag(status, "replica") ? "replica, " : "");
    if (member_flag(status, "served"))
        printf("served by process %" PRIu64 ", key %s\n", member_number(status, "pid"),
               member_flag(status, "key_loaded") ? "loaded" : "not loaded");
    else
        puts("stopped");
    printf("Cipher:       %s%s\n", member_text(status, "cipher"),
           member_flag(status, "resealing") ? " (older blocks are being moved to it)" : "");
    printf("Compression:  %s", member_text(status, "compression"));
    double ratio = json_number_value(json_object_get(status, "compression_ratio"));
    if (ratio > 1 || (ratio > 0 && strcmp(member_text(status, "compression"), "none") != 0))
        printf(", ratio %.2f", ratio);
    putchar('\n');
}

static void print_space(const json_t *status)
{
    const json_t *head = json_object_get(status, "head");
    printf("Size:         %s", size_at(status, "size").text);
    if (json_is_object(head))
        printf(", of which %s holds data; %s changed since the last snapshot",
               size_at(head, "mapped_bytes").text, size_at(head, "changed_bytes").text);
    printf("\nCapacity:     %s: %s used, %s free, %s reserved\n", size_at(status, "capacity").text,
           size_at(status, "used_bytes").text, size_at(status, "free_bytes").text,
           size_at(status, "reserved_bytes").text);
    printf("On the host:  %s taken", size_at(status, "backing_bytes").text);
    if (json_object_get(status, "host_free_bytes"))
        printf(", %s free", size_at(status, "host_free_bytes").text);
    putchar('\n');
    if (json_object_get(status, "history_bytes"))
        printf("History:      %s%s, of which locks hold %s\n",
               member_flag(status, "history_estimated") ? "about " : "",
               size_at(status, "history_bytes").text, size_at(status, "locked_bytes").text);
    if (json_is_integer(json_object_get(status, "days_left")) && !member_flag(status, "full"))
        printf("Full in:      %s, at the present rate\n",
               days_in_words(member_number(status, "days_left")).text);
}

static void print_versions(const json_t *status)
{
    printf("Snapshots:    %" PRIu64, member_number(status, "snapshots"));
    if (member_number(status, "locked_snapshots"))
        printf(", %" PRIu64 " locked; the last lock ends in %s",
               member_number(status, "locked_snapshots"),
               format_duration(member_number(status, "longest_lock_ms")).text);
    putchar('\n');
    if (member_number(status, "clones"))
        printf("Clones:       %" PRIu64 "\n", member_number(status, "clones"));
    if (member_number(status, "deleting"))
        printf("Deleted:      %" PRIu64 " whose space is not free yet\n",
               member_number(status, "deleting"));
}

static void print_clients(const json_t *status)
{
    const json_t *clients = json_object_get(status, "clients");
    if (member_flag(status, "served") && json_array_size(clients) == 0)
        puts("Clients:      none");
    for (size_t i = 0, count; i < json_array_size(clients); i += count) {
        const json_t *client = json_array_get(clients, i);
        for (count = 1; json_equal(client, json_array_get(clients, i + count));)
            count++;
        printf("%-14s%s on %s, %s, since %s", i ? "" : "Clients:", member_text(client, "peer"),
               member_text(client, "export"),
               member_flag(client, "writable") ? "read-write" : "read-only",
               member_text(client, "since"));
        if (count > 1)
            printf(" (%zu connections)", count);
        putchar('\n');
    }
}

static void print_routes(const json_t *routes)
{
    size_t shown = 0;
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        if (strcmp(member_text(route, "name"), "syslog") == 0)
            continue;
        printf("%-14s%s%s", shown++ ? "" : "Alarms go to:", member_text(route, "name"),
               *member_text(route, "error") ? ", which fails" : "");
        if (member_number(route, "waiting"))
            printf(" (%" PRIu64 " waiting)", member_number(route, "waiting"));
        putchar('\n');
    }
    if (!shown)
        puts("Alarms go to: nobody; set mail or webhook under [notify] in a policy file");
}

static void print_snapshotter(const json_t *status)
{
    const json_t *snapshotter = json_object_get(status, "snapshotter");
    if (!member_flag(status, "served"))
        return;
    if (!json_is_object(snapshotter) || member_flag(snapshotter, "lapsed")) {
        puts("Snapshotter:  not running, so an alarm would reach nobody");
        return;
    }
    puts("Snapshotter:  running");
    print_routes(json_object_get(snapshotter, "routes"));
}

static void print_replica(const json_t *replica)
{
    const char *state = member_text(replica, "state");
    printf("Replica:      %s: %s", member_text(replica, "destination"), state);
    if (*member_text(replica, "snapshot"))
        printf(", newest snapshot %s old", format_duration(member_number(replica, "age_ms")).text);
    if (json_is_integer(json_object_get(replica, "days_left")))
        printf(", full in %s", days_in_words(member_number(replica, "days_left")).text);
    if (json_is_integer(json_object_get(replica, "lock_ms")))
        printf("; %s",
               terms_describe(member_number(replica, "lock_ms"), member_number(replica, "keep_ms"))
                   .text);
    if (member_flag(replica, "same_filesystem"))
        printf("; on the volume's own filesystem, so no protection");
    if (*member_text(replica, "error"))
        printf("; last error: %s", member_text(replica, "error"));
    putchar('\n');
}

static void print_replication(const json_t *status)
{
    const json_t *replicas = json_object_get(status, "replicas");
    const json_t *terms = json_object_get(status, "terms");
    if (json_is_object(terms))
        printf(
            "Terms:        %s\nUpdated:      %s ago\n",
            terms_describe(member_number(terms, "lock_ms"), member_number(terms, "keep_ms")).text,
            format_duration(member_number(terms, "silent_ms")).text);
    else if (replicas && !json_array_size(replicas))
        puts("Replica:      none");
    for (size_t i = 0; i < json_array_size(replicas); i++)
        print_replica(json_array_get(replicas, i));
}

static void print_status(const json_t *status)
{
    print_identity(status);
    print_space(status);
    print_versions(status);
    print_clients(status);
    print_snapshotter(status);
    print_replication(status);
    const char *scrubbed = member_text(status, "scrubbed");
    printf("Last scrub:   %s\n", *scrubbed ? scrubbed : "never");
    printf("Health:       %s\n", member_text(status, "health"));
    const json_t *warnings = json_object_get(status, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        printf("Warning:      %s\n", json_string_value(json_array_get(warnings, i)));
}

static int run_status(struct invocation *invocation)
{
    if (option_given(invocation, "check"))
        return status_check(invocation);
    /* Only a server is hurried: opening a volume or counting its history may rightly be slow. */
    deadline_start(invocation, NULL);
    int status = control_is_served(invocation->operands[0])
                     ? session_call(invocation, "status", NULL, NULL)
                     : EXIT_DONE;
    deadline_met();
    if (status)
        return status;
    return session_report(invocation, "status", json_pack("{s:b}", "space", true), print_status);
}

static const struct command status_command = {
    .name = "status",
    .operands = "VOL",
    .group = GROUP_VOLUMES,
    .summary = "Show a volume's space, clients, replicas and health",
    .details = "No key is needed, whether the volume is served or stopped.",
    .example = "redoubt status office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {status_check_options},
    .run = run_status,
    .refused = status_refused,
};
COMMAND(status_command)
