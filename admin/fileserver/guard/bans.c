/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/bans.h"

#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/samba_tools.h"
#include "common/units.h"
#include "volume/describe.h"

#include <dirent.h>
#include <errno.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#define TOOL_TIME_MS 30000
#define ACCOUNT_INFIX ".account."
#define ACCOUNT_REMARK "\n# account: "
#define SPARED_REMARK "\n# shared account: "

/*
 * Samba fills in %d, %I and %u, and turns a quote in them into '_'. None is the client's own text:
 * %u is the Unix account. dd neither waits for a guard that is slow, nor minds one that is down.
 * It refuses a banned address too, since the admin's `hosts allow` may override the ban's.
 */
#define HOOK                                                                                       \
    "/bin/sh -c 'printf \"%%s\\n\" \"$1 $2 $3\" | dd of=\"$4\" oflag=nonblock conv=nocreat "       \
    "2>/dev/null; a=\"$5" ACCOUNT_INFIX "$3\"; test ! -e \"$5.$2\" && "                            \
    "{ test ! -e \"$a\" || grep -qxF \"$2\" \"$a\"; }' " HOOK_NAME " %%d '%%I' '%%u' '%s' '%s'"

static char *address_file(const struct guarded_share *share, const char *address)
{
    return text_format("%s.%s", share->bans_file, address);
}

static char *account_file(const struct guarded_share *share, const char *account)
{
    return text_format("%s" ACCOUNT_INFIX "%s", share->bans_file, account);
}

/* smbd must never read half of one. */
static int write_settings(const char *path, const char *comment, const char *settings,
                          struct problem *problem)
{
    struct draft draft;
    int error = draft_open(&draft, path, 0644);

    if (!error) {
        fprintf(draft.out, "# %s\n%s\n", comment, settings);
        error = draft_commit(&draft, DRAFT_DURABLE);
    }
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}

static int tell_smbd(const struct guarded_share *share, const char *message, const char *argument,
                     struct problem *problem)
{
    return samba_tell(share->configuration, message, argument, TOOL_TIME_MS, problem);
}

static int check_path(const char *path, struct problem *problem)
{
    if (!strpbrk(path, "'%\r\n") && !strstr(path, "  "))
        return 0;
    return problem_set(problem, -EINVAL,
                       "Samba would misread the path %s; choose one without quotes, percent signs "
                       "or double spaces",
                       path);
}

int bans_prepare(const struct guarded_share *share, const char *arrivals, struct problem *problem)
{
    if (check_path(arrivals, problem) || check_path(share->bans_file, problem))
        return -EINVAL;

    AUTO_FREE char *hook = text_format("root preexec = " HOOK "\nroot preexec close = yes\n",
                                       arrivals, share->bans_file);
    AUTO_FREE char *settings =
        text_format("%sinclude = %s.%%I", share->has_other_hook ? "" : hook, share->bans_file);
    const int error =
        write_settings(share->bans_file, "Written by `redoubt guard`.", settings, problem);

    if (!error)
        tell_smbd(share, "reload-config", NULL, NULL); /* one that is not running reads it later */
    return error;
}

int bans_add(const struct guarded_share *share, const struct ban_order *order,
             struct problem *problem)
{
    const struct actor *client = order->client;
    AUTO_FREE char *path = address_file(share, client->address);
    AUTO_FREE char *account_path = account_file(share, client->account);
    AUTO_FREE char *comment = text_copy(order->reason);

    g_strdelimit(comment, "\r\n\\", '/');
    if (order->reach != BAN_ADDRESS)
        text_set(&comment, "%s%s%s.", comment,
                 order->reach == BAN_SPARES_ACCOUNT ? SPARED_REMARK : ACCOUNT_REMARK,
                 client->account);

    const int error = write_settings(path, comment, "hosts allow =\nhosts deny = ALL", problem);
    /* The list must never grow, since those whom it refuses become known too. */
    const bool limits = order->reach == BAN_LIMITS_ACCOUNT && access(account_path, F_OK) != 0;

    if (error || !(limits || order->reach == BAN_ACCOUNT))
        return error;
    return write_settings(account_path, "The account is refused, except from any addresses below.",
                          limits ? order->open_to : "", problem);
}

int bans_cut_off(const struct guarded_share *share, const char *address, struct problem *problem)
{
    const int error = tell_smbd(share, "reload-config", NULL, problem);

    return tell_smbd(share, "kill-client-ip", address, problem) ?: error;
}

bool bans_have_address(const struct guarded_share *share, const char *address)
{
    AUTO_FREE char *path = address_file(share, address);

    return access(path, F_OK) == 0;
}

/* The account that a ban's text names, if that is still banned. The dot ends Samba's comment. */
static json_t *banned_account(const struct guarded_share *share, const char *text)
{
    const char *name = strstr(text, ACCOUNT_REMARK);

    if (!name)
        return json_null();
    name += strlen(ACCOUNT_REMARK);

    AUTO_FREE char *account = text_format("%.*s", (int)strcspn(name, "\n") - 1, name);
    AUTO_FREE char *path = account_file(share, account);

    return access(path, F_OK) == 0 ? describe_text(account) : json_null();
}

static json_t *describe_ban(const struct guarded_share *share, const char *address)
{
    AUTO_FREE char *path = address_file(share, address);
    AUTO_FREE char *text = NULL;
    struct stat status = {0};

    if (stat(path, &status) != 0 || file_read(path, &text, NULL) != 0)
        text = text_copy("");

    json_t *account = banned_account(share, text);

    text[strcspn(text, "\n")] = '\0';
    return json_pack("{s:s, s:o, s:s, s:o}", "address", address, "account", account, "time",
                     format_time((int64_t)status.st_mtime * 1000).text, "reason",
                     describe_text(text + strspn(text, "# ")));
}

json_t *bans_list(const struct guarded_share *share)
{
    const char *name = basename(share->bans_file);
    const size_t length = strlen(name);
    g_autofree char *folder = g_path_get_dirname(share->bans_file);
    char address[INET6_ADDRSTRLEN];
    json_t *list = json_array();
    DIR *listing = opendir(folder);

    for (const struct dirent *entry; listing && (entry = readdir(listing)) != NULL;)
        if (strncmp(entry->d_name, name, length) == 0 && entry->d_name[length] == '.' &&
            address_normalise(entry->d_name + length + 1, address))
            json_array_append_new(list, describe_ban(share, address));
    if (listing)
        closedir(listing);
    return list;
}

bool bans_know_account(const struct guarded_share *share, const char *account)
{
    AUTO_FREE char *banned = text_format(ACCOUNT_REMARK "%s.\n", account);
    AUTO_FREE char *spared = text_format(SPARED_REMARK "%s.\n", account);
    json_t *list = bans_list(share);
    bool found = false;

    for (size_t i = 0; i < json_array_size(list) && !found; i++) {
        AUTO_FREE char *path = address_file(share, member_text(json_array_get(list, i), "address"));
        AUTO_FREE char *text = NULL;

        found = file_read(path, &text, NULL) == 0 && (strstr(text, banned) || strstr(text, spared));
    }
    json_decref(list);
    return found;
}

static int remove_ban(const char *path, const char *who, struct problem *problem)
{
    if (!strchr(who, '/') && unlink(path) == 0)
        return 0;
    if (strchr(who, '/') || errno == ENOENT)
        return problem_set(problem, -ENOENT, "%s is not banned; `redoubt guard bans` lists who is",
                           who);
    return problem_set(problem, -errno, "cannot remove %s: %s", path, error_text(-errno));
}

int bans_lift_account(const struct guarded_share *share, const char *account,
                      struct problem *problem)
{
    AUTO_FREE char *path = account_file(share, account);

    return remove_ban(path, account, problem);
}

static size_t count_bans_of(const struct guarded_share *share, const char *account)
{
    json_t *list = bans_list(share);
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(list); i++)
        count += strcmp(member_text(json_array_get(list, i), "account"), account) == 0;
    json_decref(list);
    return count;
}

int bans_lift_address(const struct guarded_share *share, const char *address,
                      struct problem *problem)
{
    AUTO_FREE char *path = address_file(share, address);
    json_t *ban = describe_ban(share, address);
    const char *account = member_text(ban, "account");
    /* The account first, since only the address's ban leads to it. */
    int error = *account && count_bans_of(share, account) == 1
                    ? bans_lift_account(share, account, problem)
                    : 0;

    json_decref(ban);
    if (!error)
        error = remove_ban(path, address, problem);
    /* A connection that has read the ban would keep it. */
    if (!error)
        tell_smbd(share, "kill-client-ip", address, NULL);
    return error;
}
