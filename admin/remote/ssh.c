/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/ssh.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PORT_MAX 65535

static bool add_port(const char *text, struct words *command)
{
    char *end;
    unsigned long port = strtoul(text, &end, 10);
    if (text[0] < '1' || text[0] > '9' || *end || port > PORT_MAX)
        return false;
    words_add(command, "-p%lu", port);
    return true;
}

/* Cuts up `authority`, which is [USER@]HOST[:PORT], with an IPv6 host in brackets. */
static bool add_destination(char *authority, struct words *command)
{
    char *at = strrchr(authority, '@');
    char *host = at ? at + 1 : authority;
    if (at == authority)
        return false;
    if (at)
        words_add(command, "-l%.*s", (int)(at - authority), authority);

    bool bracketed = host[0] == '[';
    char *end = bracketed ? strchr(++host, ']') : strchrnul(host, ':');
    if (!end || end == host || host[0] == '-')
        return false;
    const char *rest = end + bracketed;
    if (*rest && (*rest != ':' || !add_port(rest + 1, command)))
        return false;
    words_add(command, "--");
    words_add(command, "%.*s", (int)(end - host), host);
    return true;
}

/* ssh joins its words with spaces and gives them to a shell. NULL without memory. */
static char *shell_quote(const char *text)
{
    char *quoted = malloc(4 * strlen(text) + 3), *out = quoted;
    if (!quoted)
        return NULL;
    *out++ = '\'';
    for (; *text; text++) {
        if (*text == '\'')
            out = stpcpy(out, "'\\''");
        else
            *out++ = *text;
    }
    memcpy(out, "'", 2);
    return quoted;
}

static int add_remote_command(const char *path, enum role role, struct words *command)
{
    /* A command starts in the home directory, so /~/ needs no expanding. */
    char *quoted = shell_quote(strncmp(path, "/~/", 3) == 0 ? path + 3 : path);
    if (!quoted)
        return -ENOMEM;
    words_add(command, "redoubt remote %s", role_name(role));
    if (role == ROLE_RECEIVER) /* there is nothing to keep from an account with a shell */
        words_add(command, "--allow-read --grant-lock 36500d");
    if (path[0] && path[1])
        words_add(command, "-- %s", quoted);
    free(quoted);
    return 0;
}

int ssh_command(const char *address, const char *const *options, enum role role,
                struct words *command, struct problem *problem)
{
    words_add_all(command, WORDS("ssh", "-T"));
    /* The first value of an option wins, so the admin's come before ours. */
    for (; options && *options; options++) {
        words_add(command, "-o");
        words_add(command, "%s", *options);
    }
    words_add_all(command, WORDS("-o", "ServerAliveInterval=30", "-o", "ForwardAgent=no", "-o",
                                 "ForwardX11=no", "-o", "Compression=no"));

    const char *start = address + strlen(SSH_SCHEME);
    const char *path = strchrnul(start, '/');
    char *authority = strndup(start, (size_t)(path - start));
    if (!authority)
        return problem_set(problem, -ENOMEM, "out of memory");
    bool valid = add_destination(authority, command);
    free(authority);
    if (!valid)
        return problem_set(problem, -EINVAL,
                           "'%s' is not an SSH address: write ssh://[USER@]HOST[:PORT][/PATH]",
                           address);
    if (add_remote_command(path, role, command) != 0)
        return problem_set(problem, -ENOMEM, "out of memory");
    return 0;
}
