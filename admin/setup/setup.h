/* SPDX-License-Identifier: BSD-3-Clause */
/* What `redoubt setup` is to bring about on this machine. */
#ifndef REDOUBT_ADMIN_SETUP_SETUP_H
#define REDOUBT_ADMIN_SETUP_SETUP_H

#include "admin/binding/unlocker.h"
#include "admin/cli/command.h"
#include "common/words.h"
#include "snapshotter/policy/policy.h"

#define SETTINGS_FOLDER "/etc/redoubt"
#define STATE_FOLDER "/var/lib/redoubt"
#define SERVER_ACCOUNT "redoubt"

enum machine_role {
    STORAGE_HOST = 1,
    FILE_SERVER = 2,
    BOTH_ROLES = STORAGE_HOST | FILE_SERVER,
};

/* How the server is to get its key at boot. */
enum unlock_way {
    UNLOCK_AS_BEFORE,
    UNLOCK_BY_BINDING,
    UNLOCK_BY_PASSPHRASE,
    UNLOCK_BY_GIVEN_KEY, /* an old volume's --key-file, for want of a TPM and of anybody to ask */
    UNLOCK_BY_KEY_FILE,
};

/* Texts come from setup_text, and are NULL for what is not wanted. */
struct setup {
    const char *name;
    enum machine_role role;
    const char *volume, *uri, *mountpoint, *share_name, *group;
    uint64_t size; /* 0 if not told */
    bool group_given, guarded;

    /* NAME.conf and the policy as they are to be: what is there, with what was asked for. */
    const char *conf_text;
    struct words outdated_units; /* those that must be restarted for conf_text */
    const char *policy_file, *policy_text;
    struct policy policy;
    const char *smtp_password, *ca_file; /* new ones, to be stored */

    const char *replica; /* on a disk or a backup host */
    struct {
        const char *address;
        const char *login, *authority; /* the texts of its files */
        bool allow_http, only_look, has_begun_run;
    } bucket;
    const char *file_server, *listen; /* of a separate storage host */
    struct {
        const char *server, *user, *psk, *ssh_key, *known_hosts;
    } carried; /* to a separate file server */

    const char *key_file; /* the admin's own, for this run alone */
    bool may_ask;
    enum unlock_way unlock;
    struct unlocker unlocker;
    int chosen_slot; /* one that the binding or the passphrase is proved to open, or -1 */

    const char *recovery_key; /* only if this run made it */
    struct words texts;
};

/* Lasts until setup_free, which wipes it. */
const char *setup_text(struct setup *setup, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
/* /etc/redoubt/NAME.ENDING */
const char *setup_file(struct setup *setup, const char *ending) __attribute__((returns_nonnull));
/* The policy's replica on a disk or a backup host: the one that is wished for, or its first. */
const struct policy_replica *policy_replica(struct setup *setup);
/* For this volume. Empty for NULL, and for one that has only `via`. */
const char *replica_address(struct setup *setup, const struct policy_replica *replica)
    __attribute__((returns_nonnull));
/* As policy_set takes it. */
const char *replica_section(struct setup *setup, const char *name) __attribute__((returns_nonnull));
bool volume_is_there(const struct setup *setup);
void setup_free(struct setup *setup);

/* Fills a zeroed `setup` from the options, earlier runs and questions. Returns an exit status. */
int setup_gather(struct setup *setup, const struct invocation *invocation);

/* Each returns an exit status. The first changes nothing, and tells of every obstacle. */
int setup_check(struct setup *setup);
int setup_perform(struct setup *setup);

/* Returns how many steps are still to do. */
unsigned setup_print_plan(struct setup *setup);

#endif
