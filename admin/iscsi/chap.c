/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/iscsi/chap.h"

#include "admin/command.h"
#include "crypto/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_BYTES_MAX 4096
#define SECRET_MIN 12 /* RFC 7143 wants 96 bits */
#define WINDOWS_SECRET_MAX 16
#define BLANKS " \t\r"

static int read_file(const char *path, char *text)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IROTH))
        notice("every user of this host can read the secrets in %s: chmod 600 it", path);
    size_t length = 0;
    ssize_t got;
    while ((got = read(fd, text + length, FILE_BYTES_MAX - length)) > 0)
        length += (size_t)got;
    int error = got < 0 ? -errno : 0;
    close(fd);
    return length == FILE_BYTES_MAX ? -EFBIG : error;
}

static char *trimmed(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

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

/* Returns what is wrong with the line, or NULL. */
static const char *parse_line(char *line, struct chap *chap)
{
    line = trimmed(line);
    if (!*line || *line == '#')
        return NULL;
    char *field = field_named(chap, trimmed(strsep(&line, "=")));
    if (!field || !line)
        return "write user, secret, target-user or target-secret, then = and its value";
    if (*field)
        return "that key has been given already";
    const char *value = trimmed(line);
    if (strlen(value) > CHAP_TEXT_MAX)
        return "the value is longer than 127 characters";
    memcpy(field, value, strlen(value) + 1);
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

static int parse(const char *path, char *text, struct chap *chap, struct problem *problem)
{
    for (unsigned number = 1; text; number++) {
        const char *fault = parse_line(strsep(&text, "\n"), chap);
        if (fault)
            return problem_set(problem, -EINVAL, "%s, line %u: %s", path, number, fault);
    }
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
    char *text = secret_alloc(FILE_BYTES_MAX + 1);
    *chap = secret_alloc(sizeof **chap);
    int error = text && *chap ? read_file(path, text) : -ENOMEM;
    if (error)
        problem_set(problem, error, "cannot read %s: %s", path, error_text(error));
    else
        error = parse(path, text, *chap, problem);
    secret_free(text);
    if (error) {
        secret_free(*chap);
        *chap = NULL;
    }
    return error;
}
