/* SPDX-License-Identifier: BSD-3-Clause */
/* The policy file: what to keep, when to alarm, and which jobs to run. */
#ifndef REDOUBT_SNAPSHOTTER_POLICY_POLICY_H
#define REDOUBT_SNAPSHOTTER_POLICY_POLICY_H

#include "common/problem.h"
#include "common/words.h"

#include <stdbool.h>
#include <stdint.h>

#define TIERS_MAX 16
#define TIER_NAME_BYTES 33
#define POLICY_TEXT_BYTES 2048

/* A [schedule NAME] section. */
struct tier {
    char name[TIER_NAME_BYTES];
    uint64_t every_ms;
    uint64_t keep_ms; /* at least every_ms and lock_ms */
    uint64_t lock_ms;
};

#define MAIL_ADDRESSES_MAX 8

/* The [notify] section. Its URLs can hold secrets, and are never shown. */
struct notify_settings {
    char mail[POLICY_TEXT_BYTES]; /* addresses, with a space between them */
    char mail_from[POLICY_TEXT_BYTES];
    char smtp[POLICY_TEXT_BYTES];
    char smtp_user[POLICY_TEXT_BYTES];
    char smtp_password_file[POLICY_TEXT_BYTES];
    bool smtp_tls;
    char webhook[POLICY_TEXT_BYTES];
    char heartbeat[POLICY_TEXT_BYTES];
    char ca_file[POLICY_TEXT_BYTES];
    bool syslog;
    uint64_t heartbeat_every_ms, remind_every_ms, digest_every_ms, grace_ms;
};

#define POLICY_REPLICAS_MAX 4

/* A [replication] section. It is vacant unless it has `to` or `via`. */
struct policy_replica {
    char name[TIER_NAME_BYTES];
    char to[POLICY_TEXT_BYTES];
    char via[POLICY_TEXT_BYTES];
    char only[POLICY_TEXT_BYTES];
    char credentials[POLICY_TEXT_BYTES]; /* a file */
    bool allow_http;
    uint64_t every_ms;
    uint64_t limit;
};

/* A text that is not set is empty, and a job's period is 0 for never. */
struct policy {
    struct tier tiers[TIERS_MAX]; /* the most frequent first; at least one */
    unsigned tier_count;
    bool only_if_changed;
    uint64_t low_space_percent;

    bool detect;
    uint64_t alarm_lock_ms;
    bool alarm_read_only;
    char events_file[POLICY_TEXT_BYTES];
    char hook[POLICY_TEXT_BYTES];
    char metrics_file[POLICY_TEXT_BYTES];
    struct notify_settings notify;

    uint64_t fileserver_quota;
    uint64_t fileserver_keep_ms;

    uint64_t validate_every_ms;
    uint64_t scrub_every_ms;
    struct policy_replica replicas[POLICY_REPLICAS_MAX]; /* the first is the one without a name */
    uint64_t restore_test_every_ms;
};

void policy_default(struct policy *policy);

/* A fault is told with its file and line. */
int policy_read(const char *path, struct policy *policy, struct problem *problem);

static inline bool policy_replica_is_set(const struct policy_replica *replica)
{
    return replica->to[0] || replica->via[0];
}

bool policy_replica_is_bucket(const struct policy_replica *replica);

static inline bool policy_replicates(const struct policy *policy)
{
    return policy_replica_is_set(&policy->replicas[0]) ||
           policy_replica_is_set(&policy->replicas[1]);
}

/* A restore test follows a replication, so it comes no more often than those. 0 for never. */
static inline uint64_t policy_restore_test_ms(const struct policy *policy,
                                              const struct policy_replica *replica)
{
    const uint64_t test_ms = policy->restore_test_every_ms, send_ms = replica->every_ms;
    if (!policy_replica_is_set(replica) || !test_ms || !send_ms)
        return 0;
    return test_ms > send_ms ? test_ms : send_ms;
}

/* Syslog does not count: somebody would have to look. */
static inline bool policy_reaches_somebody(const struct policy *policy)
{
    return policy->hook[0] || policy->notify.mail[0] || policy->notify.webhook[0] ||
           policy->notify.heartbeat[0];
}

/* `text` with the volume's name in place of each {volume}, to be freed. NULL if out of memory. */
char *policy_expand(const char *text, const char *volume_name);

/* The replica as `replicate` names it, to be freed. NULL if out of memory. */
char *policy_replica_address(const struct policy_replica *replica, const char *volume_name);

/* Adds the options that lead `replicate` or `test-restore` to the replica, and both operands. */
void policy_replica_words(const struct policy_replica *replica, const char *volume_path,
                          const char *volume_name, struct words *argv);

#endif
