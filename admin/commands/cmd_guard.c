/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt guard snapshot, bans, unban and remove */
#include "admin/commands/cmd_guard.h"
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/fileserver/guard/bans.h"
#include "admin/fileserver/guard/change_record.h"
#include "admin/fileserver/guard/decoys.h"
#include "admin/fileserver/guard/fsfreeze.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define FREEZE_LIMIT_DEFAULT_MS 10000
#define LINK_TIMEOUT_MS 20000

const struct command_option smb_conf_options[] = {
    {"smb-conf", OPTION_TEXT, "FILE", "Samba's configuration, if not the system's"},
    {0},
};

const struct command_option freeze_options[] = {
    {"freeze-limit", OPTION_DURATION, "TIME", "thaw after this long at the latest (default: 10s)"},
    {"no-freeze", OPTION_FLAG, NULL, "ask for snapshots without freezing"},
    {0},
};

int storage_from_options(struct invocation *invocation, struct peer_options *storage,
                         struct words *ssh_options)
{
    if (!invocation->operands[1] && !option_given(invocation, "via"))
        return fail_usage(invocation,
                          "name the volume by its path or ssh:// address, or give --via");
    *storage = peer_from_options(invocation, invocation->operands[1], ssh_options);
    storage->control = (struct control_options){.role = ROLE_FILESERVER, .served_only = true};
    if (!storage->timeout_ms)
        storage->timeout_ms = LINK_TIMEOUT_MS;
    return EXIT_DONE;
}

/* The server could not write the snapshot, and the machine's own programs might stall too. */
static int refuse_wrong_filesystem(const char *directory, const char *volume,
                                   struct problem *problem)
{
    struct stat frozen, other;

    if (stat(directory, &frozen) != 0)
        return problem_set(problem, -errno, "cannot open %s: %s", directory, error_text(-errno));
    if ((stat("/", &other) == 0 && other.st_dev == frozen.st_dev) ||
        (volume && stat(volume, &other) == 0 && other.st_dev == frozen.st_dev))
        return problem_set(problem, -EINVAL,
                           "%s is on this machine's own filesystem, not in the volume; name the "
                           "directory where the volume is attached",
                           directory);
    return 0;
}

int snapshot_frozen(const struct invocation *invocation, const struct peer_options *storage,
                    json_t **result, struct problem *problem)
{
    const char *directory = invocation->operands[0];
    bool freezes = !option_given(invocation, "no-freeze");
    struct problem ignored;
    struct fsfreeze freeze;
    struct peer *peer = NULL;
    int error = freezes ? refuse_wrong_filesystem(directory, storage->address, problem) : 0;

    /* Connected first, so that clients wait for the snapshot alone. */
    if (!error)
        error = peer_open(storage, &peer, problem);
    if (!error && freezes)
        error = fsfreeze_begin(&freeze, directory,
                               option_value(invocation, "freeze-limit", FREEZE_LIMIT_DEFAULT_MS),
                               problem);
    if (!error) {
        error = peer_call(peer, "snapshot.request", NULL, result, problem);

        int thaw_error = freezes ? fsfreeze_end(&freeze, error ? &ignored : problem) : 0;

        error = error ? error : thaw_error;
    }
    peer_close(peer, &ignored);
    return error;
}

static void print_snapshot(const json_t *result)
{
    printf("Took the snapshot %s.\n", member_text(result, "name"));
}

static int run_snapshot(struct invocation *invocation)
{
    struct words ssh_options = {0};
    struct peer_options storage = {0};
    struct problem problem;
    json_t *result = NULL;
    int status = storage_from_options(invocation, &storage, &ssh_options);

    if (status == EXIT_DONE && snapshot_frozen(invocation, &storage, &result, &problem) != 0)
        status = fail("%s", problem.text);
    if (status == EXIT_DONE)
        print_result(invocation, json_incref(result), print_snapshot);
    json_decref(result);
    words_free(&ssh_options);
    return status;
}

void print_bans(const json_t *list)
{
    if (json_array_size(list) == 0) {
        puts("Nobody is banned.");
        return;
    }

    struct table *table = table_new(WORDS("ADDRESS", "ACCOUNT", "SINCE", "REASON"));

    for (size_t i = 0; i < json_array_size(list); i++)
        for (const char *const *key = WORDS("address", "account", "time", "reason"); *key; key++)
            table_cell(table, "%s", member_text(json_array_get(list, i), *key));
    table_print(table);
}

static int run_bans(struct invocation *invocation)
{
    struct guarded_share share = {.configuration = option_text(invocation, "smb-conf")};
    struct problem problem;

    if (guarded_share_find(&share, invocation->operands[0], &problem) != 0)
        return fail("%s", problem.text);
    return print_result(invocation, bans_list(&share), print_bans);
}

static int run_unban(struct invocation *invocation)
{
    struct guarded_share share = {.configuration = option_text(invocation, "smb-conf")};
    const char *who = invocation->operands[1];
    char address[INET6_ADDRSTRLEN];
    const bool is_address = address_normalise(who, address);
    struct problem problem;

    if (guarded_share_find(&share, invocation->operands[0], &problem) != 0 ||
        (is_address ? bans_lift_address(&share, address, &problem)
                    : bans_lift_account(&share, who, &problem)) != 0)
        return fail("%s", problem.text);
    printf("%s may connect again%s.\n", who,
           is_address ? "" : ", from any address that is not banned");
    return EXIT_DONE;
}

static int run_remove(struct invocation *invocation)
{
    struct decoys decoys = {.directory = invocation->operands[0]};
    struct guarded_share share = {.configuration = option_text(invocation, "smb-conf")};
    struct problem problem;

    if (geteuid() != 0)
        return fail("only root can tell decoys from other files; run it with sudo");
    if (decoys_find(&decoys, &problem) != 0 || decoys_remove(&decoys, &problem) != 0)
        return fail("%s", problem.text);
    if (guarded_share_find(&share, decoys.directory, NULL) == 0)
        record_remove(&share, decoys.directory);
    printf("Removed %zu decoys.\n", decoys.count);
    return EXIT_DONE;
}

static const struct command snapshot_command = {
    .name = "guard snapshot",
    .operands = "DIR [VOL]",
    .group = GROUP_RANSOMWARE,
    .summary = "Freeze the filesystem, ask the storage host for a snapshot, and thaw",
    .details = "Freezing writes out what the file server has cached. The filesystem is thawed even "
               "if this command is killed. The storage host names the snapshot, and counts it "
               "against the file server's quota.",
    .example = "redoubt guard snapshot /srv/office ssh://redoubt@storage",
    .takes = TAKES_JSON,
    .options = {freeze_options, link_options},
    .run = run_snapshot,
};
COMMAND(snapshot_command)

static const struct command bans_command = {
    .name = "guard bans",
    .operands = "DIR",
    .group = GROUP_RANSOMWARE,
    .summary = "List the clients that are banned from a share",
    .example = "redoubt guard bans /srv/office",
    .takes = TAKES_JSON,
    .options = {smb_conf_options},
    .run = run_bans,
};
COMMAND(bans_command)

static const struct command unban_command = {
    .name = "guard unban",
    .operands = "DIR WHO",
    .group = GROUP_RANSOMWARE,
    .summary = "Let a banned client connect again",
    .details = "WHO is an address, which also frees the account that was banned with it, or an "
               "account, whose owner can then work from another machine.",
    .example = "redoubt guard unban /srv/office 192.0.2.7",
    .options = {smb_conf_options},
    .run = run_unban,
};
COMMAND(unban_command)

static const struct command remove_command = {
    .name = "guard remove",
    .operands = "DIR",
    .group = GROUP_RANSOMWARE,
    .summary = "Remove the decoys from a share, and the record of who changed files",
    .details = "Stop `redoubt guard run` first, or this trips it. A decoy that someone has changed "
               "stays.",
    .example = "redoubt guard remove /srv/office",
    .options = {smb_conf_options},
    .run = run_remove,
};
COMMAND(remove_command)
