/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/chap.h"

#include "admin/cli/command.h"
#include "common/settings.h"
#include "crypto/secret.h"

#include <errno.h>
#include <string.h>

#define FILE_BYTES_MAX 4096
#define SECRET_MIN 12 /* RFC 7143 wants 96 bits */
#define WINDOWS_SECRET_MAX 16

static char *field_named(struct chap *chap, const char *key)
{
    static const char prefix[] = "target-";
    struct chap_account *account = &chap->initiator;
    if (!strncmp(key, prefix, sizeof prefix - 1)) {
        account = &chap->target;
        key += sizeof prefix - 1;
    }
    if (!strcmp(key, "user"))
        return account->user;
    return strcmp(key, "secret") ? NULL : account->secret;
}

/* Returns what is wrong with the item, or NULL. */
static const char *take_item(const struct settings_item *item, struct chap *chap)
{
    if (item->section)
        return strcmp(item->section, "chap") != 0 || *item->section_name
                   ? "this file needs no section, and takes none but [chap]"
                   : NULL;
    char *field = field_named(chap, item->key);
    if (!field)
        return "write user, secret, target-user or target-secret, then = and its value";
    if (*field)
        return "that key has been given already";
    if (strlen(item->value) > CHAP_TEXT_MAX)
        return "the value is longer than 127 characters";
    memcpy(field, item->value, strlen(item->value) + 1);
    return NULL;
}

static const char *account_fault(const struct chap_account *account)
{
    if (!account->user[0] || !account->secret[0])
        return "a user needs a secret, and a secret needs a user";
    if (strpbrk(account->user, ",="))
        return "tgt allows no comma or = in a user's name";
    return strlen(account->secret) < SECRET_MIN ? "a secret needs at least 12 characters" : NULL;
}

static const char *chap_fault(const struct chap *chap)
{
    const char *fault = account_fault(&chap->initiator);
    if (fault || (!chap->target.user[0] && !chap->target.secret[0]))
        return fault;
    if (!strcmp(chap->initiator.secret, chap->target.secret) ||
        !strcmp(chap->initiator.user, chap->target.user))
        return "the target's user and secret must differ from the initiator's";
    return account_fault(&chap->target);
}

static int take_items(struct lines *lines, struct chap *chap, struct problem *problem)
{
    struct settings_item item;
    int more;
    while ((more = settings_next(lines, &item, problem)) > 0) {
        const char *fault = take_item(&item, chap);
        if (fault)
            return lines_refuse(lines, problem, "%s", fault);
        if (item.key && settings_is_wrapped(item.value))
            notice("%s, line %u: all that follows the = counts, so the initiator must give the "
                   "quotes or the comment too. If you did not mean that, remove them",
                   lines->path, lines->number);
    }
    return more;
}

static int parse(const char *path, char *text, struct chap *chap, struct problem *problem)
{
    struct lines lines;
    int error = lines_read(path, text, FILE_BYTES_MAX, &lines, problem);
    if (lines.exposed)
        notice("every user of this host can read the secrets in %s: chmod 600 it", path);
    if (!error)
        error = take_items(&lines, chap, problem);
    if (error)
        return error;
    const char *fault = chap_fault(chap);
    if (fault)
        return problem_set(problem, -EINVAL, "%s: %s", path, fault);
    if (strlen(chap->initiator.secret) > WINDOWS_SECRET_MAX ||
        strlen(chap->target.secret) > WINDOWS_SECRET_MAX)
        notice("Windows takes CHAP secrets of at most 16 characters, and %s has a longer one",
               path);
    return 0;
}

int chap_read(const char *path, struct chap **chap, struct problem *problem)
{
    char *text = secret_alloc(FILE_BYTES_MAX);
    *chap = secret_alloc(sizeof **chap);
    int error = text && *chap ? parse(path, text, *chap, problem)
                              : problem_set(problem, -ENOMEM, "out of memory");
    secret_free(text);
    if (error) {
        secret_free(*chap);
        *chap = NULL;
    }
    return error;
}
