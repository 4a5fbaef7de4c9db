/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/psk.h"

#include "common/lines.h"
#include "common/percent.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_BYTES ((size_t)64 << 10)
#define KEY_DIGITS_MIN 32
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define URI_PARAMETER "tls-psk-file="

/* Both point into the line. A blank line or a comment has no user. */
struct psk_entry {
    char *user, *key;
};

/* Returns what is wrong with the line, or NULL. */
static const char *parse_entry(char *line, struct psk_entry *entry)
{
    *entry = (struct psk_entry){0};
    line = line_trim(line);
    if (!*line || *line == '#' || *line == ';')
        return NULL;
    char *user = line_trim(strsep(&line, ":"));
    if (!line || !*user)
        return "expected USER:KEY, as `redoubt serve --generate-psk` writes it";
    char *key = line_trim(strsep(&line, "#;"));
    size_t digits = strspn(key, HEX_DIGITS);
    if (key[digits])
        return "the KEY of USER:KEY may hold only the digits 0-9 and a-f";
    if (!digits || digits % 2)
        return "the KEY of USER:KEY lacks a digit or more; copy it again, whole";
    *entry = (struct psk_entry){user, key};
    return NULL;
}

/* GnuTLS knows no comments. To it, ";old" is a user, and so is "#" with a name in hexadecimal. */
static bool passes_for_key(const char *comment)
{
    return strchr(comment, ':') &&
           (comment[0] != '#' || comment[1 + strspn(comment + 1, HEX_DIGITS)] == ':');
}

static const char *server_fault(char *line, struct psk_entry *entry)
{
    size_t length = strlen(line);
    bool taken_for_key = passes_for_key(line);
    const char *fault = parse_entry(line, entry);
    if (fault)
        return fault;
    if (!entry->user)
        return taken_for_key ? "nbdkit would take this comment for a key; delete it, or start the "
                               "line with # and a space"
                             : NULL;
    if (strlen(entry->user) + 1 + strlen(entry->key) != length)
        return "nbdkit would take the spaces or the comment for part of USER:KEY; remove them";
    return strlen(entry->key) < KEY_DIGITS_MIN
               ? "the KEY of USER:KEY needs at least 32 digits; --generate-psk makes a good one"
               : NULL;
}

static bool keep_first_user(const char *user, struct psk_summary *summary)
{
    return sscanf(user, "%63[A-Za-z0-9._-]", summary->first_user) == 1 &&
           !strcmp(user, summary->first_user);
}

static int check_entries(struct lines *lines, struct psk_summary *summary, struct problem *problem)
{
    const char *users[FILE_BYTES / KEY_DIGITS_MIN];
    unsigned count = 0;
    for (char *line; (line = lines_next(lines));) {
        struct psk_entry entry;
        const char *fault = server_fault(line, &entry);
        if (fault)
            return lines_refuse(lines, problem, "%s", fault);
        if (!entry.user)
            continue;
        for (unsigned i = 0; i < count; i++)
            if (!strcmp(users[i], entry.user))
                return lines_refuse(lines, problem,
                                    "this user has a key already, and nbdkit would try only that "
                                    "one; remove a line, or rename the user");
        if (!count && !keep_first_user(entry.user, summary))
            return lines_refuse(lines, problem,
                                "the USER of USER:KEY may have up to 63 of A-Z, a-z, 0-9 and ._-");
        users[count++] = entry.user;
    }
    summary->keys = count;
    if (!count)
        return problem_set(problem, -EINVAL,
                           "%s has no line USER:KEY; remove it, and --generate-psk makes a new one",
                           lines->path);
    return 0;
}

static int check_text(struct lines *lines, struct psk_summary *summary, struct problem *problem)
{
    summary->exposed = lines->exposed;
    if (lines->marked)
        return problem_set(problem, -EINVAL,
                           "%s starts with a byte order mark, which nbdkit would take for part of "
                           "the user's name. Save it without one, or run dos2unix on it",
                           lines->path);
    if (strchr(lines->rest, '\r'))
        return problem_set(problem, -EINVAL,
                           "%s has Windows line ends (CR), which nbdkit would take for part of the "
                           "key. Save it with Unix line ends (LF), or run dos2unix on it",
                           lines->path);
    return check_entries(lines, summary, problem);
}

/* Keys stay in the TLS library's memory, so from here on the process leaves no core dump. */
static void forbid_dumps(void)
{
    (void)prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

int psk_check_for_server(const char *path, struct psk_summary *summary, struct problem *problem)
{
    char text[FILE_BYTES];
    struct lines lines;
    forbid_dumps();
    *summary = (struct psk_summary){0};
    int error = lines_read(path, text, sizeof text, &lines, problem);
    if (!error)
        error = check_text(&lines, summary, problem);
    explicit_bzero(text, sizeof text);
    return error;
}

static int write_entries(struct lines *lines, int fd, struct problem *problem)
{
    for (char *line; (line = lines_next(lines));) {
        struct psk_entry entry;
        const char *fault = parse_entry(line, &entry);
        if (fault)
            return lines_refuse(lines, problem, "%s", fault);
        if (!entry.user)
            continue;
        const struct iovec parts[] = {
            {entry.user, strlen(entry.user)}, {":", 1}, {entry.key, strlen(entry.key)}, {"\n", 1}};
        if (writev(fd, parts, 4) != (ssize_t)(parts[0].iov_len + parts[2].iov_len + 2))
            return problem_set(problem, -ENOMEM, "out of memory");
    }
    if (lseek(fd, 0, SEEK_CUR) == 0)
        return problem_set(problem, -EINVAL,
                           "%s has no line USER:KEY; copy the server's file again", lines->path);
    return 0;
}

static int copy_tidily(const char *path, int *fd, struct problem *problem)
{
    *fd = memfd_create("psk", MFD_CLOEXEC);
    if (*fd < 0)
        return problem_set(problem, -errno, "cannot read %s: %s", path, error_text(-errno));
    char text[FILE_BYTES];
    struct lines lines;
    int error = lines_read(path, text, sizeof text, &lines, problem);
    if (!error)
        error = write_entries(&lines, *fd, problem);
    explicit_bzero(text, sizeof text);
    return error;
}

/* Where the parameter's value starts, or NULL. */
static const char *find_path(const char *uri)
{
    for (const char *at = strchr(uri, '?'); at; at = strpbrk(at + 1, "&;"))
        if (!strncmp(at + 1, URI_PARAMETER, strlen(URI_PARAMETER)))
            return at + 1 + strlen(URI_PARAMETER);
    return NULL;
}

int psk_uri_open(const char *uri, struct psk_uri *tidy, struct problem *problem)
{
    forbid_dumps(); /* also for the key of a certificate */
    *tidy = (struct psk_uri){.fd = -1};
    const char *value = find_path(uri);
    if (!value) {
        tidy->text = strdup(uri);
        return tidy->text ? 0 : problem_set(problem, -ENOMEM, "out of memory");
    }
    size_t length = strcspn(value, "&;#");
    char *path = strndup(value, length);
    if (!path)
        return problem_set(problem, -ENOMEM, "out of memory");
    percent_decode(path);
    int error = copy_tidily(path, &tidy->fd, problem);
    free(path);
    if (!error && asprintf(&tidy->text, "%.*s/proc/self/fd/%d%s", (int)(value - uri), uri, tidy->fd,
                           value + length) < 0) {
        tidy->text = NULL;
        error = problem_set(problem, -ENOMEM, "out of memory");
    }
    if (error)
        psk_uri_close(tidy);
    return error;
}

void psk_uri_close(struct psk_uri *tidy)
{
    if (tidy->fd >= 0)
        close(tidy->fd);
    free(tidy->text);
    *tidy = (struct psk_uri){.fd = -1};
}
