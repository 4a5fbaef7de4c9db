/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_caller.h"

#include "common/members.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <unistd.h>

#define CLAIM_BYTES_MAX 45 /* an IPv6 address */

static const struct {
    const char *key, *variable, *lead;
} claim_kinds[] = {
    {"agent", CALLER_AGENT_VARIABLE, ""},
    {"sudo", "SUDO_USER", "sudo by "},
    {"from", "SSH_CONNECTION", "from "},
    {"user", NULL, "user "},
};

#define CLAIM_KINDS (sizeof claim_kinds / sizeof *claim_kinds)

/* One word, so that no claim can pass for more than one. Text that is not UTF-8 is dropped. */
static void set_claim(json_t *claims, const char *key, const char *text)
{
    const size_t length = text ? strcspn(text, " ,[]") : 0;
    if (length && length <= CLAIM_BYTES_MAX)
        json_object_set_new(claims, key, json_stringn(text, length));
}

json_t *caller_own_claims(void)
{
    json_t *claims = json_object();
    for (size_t i = 0; i < CLAIM_KINDS; i++)
        if (claim_kinds[i].variable)
            set_claim(claims, claim_kinds[i].key, getenv(claim_kinds[i].variable));
    return claims;
}

int caller_open_login(void)
{
    return open("/proc/self/loginuid", O_RDONLY | O_CLOEXEC);
}

/* NULL for a process that no login led to, such as a service. */
static json_t *read_login(int fd)
{
    char text[16] = "";
    if (pread(fd, text, sizeof text - 1, 0) <= 0)
        return NULL;
    const unsigned long login = strtoul(text, NULL, 10);
    return login < (uid_t)-1 ? json_integer((json_int_t)login) : NULL;
}

static bool is_kernel_file(int fd, const char *path)
{
    char link[32], target[64] = "";
    struct statfs filesystem;
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return fd >= 0 && fstatfs(fd, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC &&
           readlink(link, target, sizeof target - 1) > 0 && strcmp(target, path) == 0;
}

/* Under ProtectProc= the server cannot open another user's file, but can read one that is lent. */
static json_t *login_of(pid_t process, int lent)
{
    char path[40];
    (void)snprintf(path, sizeof path, "/proc/%d/loginuid", (int)process);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return is_kernel_file(lent, path) ? read_login(lent) : NULL;
    json_t *login = read_login(fd);
    close(fd);
    return login;
}

static json_t *new_caller(uid_t uid, json_t *login, const json_t *claims)
{
    json_t *claimed = json_object();
    for (size_t i = 0; i < CLAIM_KINDS; i++)
        set_claim(claimed, claim_kinds[i].key, member_text(claims, claim_kinds[i].key));
    return json_pack("{s:I, s:o*, s:o*}", "uid", (json_int_t)uid, "login_uid", login, "claimed",
                     claimed);
}

json_t *caller_of_process(void)
{
    json_t *claims = caller_own_claims();
    json_t *caller = new_caller(geteuid(), login_of(getpid(), -1), claims);
    json_decref(claims);
    return caller;
}

json_t *caller_of_socket(int socket, const json_t *claims, int login)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return NULL;
    return new_caller(peer.uid, login_of(peer.pid, login), claims);
}

json_t *caller_at_address(const char *address, const char *user)
{
    json_t *caller = json_pack("{s:s*, s:{}}", "address", address, "claimed");
    set_claim(json_object_get(caller, "claimed"), "user", user);
    json_t *named = caller_with_names(caller, "fileserver");
    json_decref(caller);
    return named;
}

static json_t *name_of(const json_t *uid)
{
    char buffer[4096];
    struct passwd account, *found = NULL;
    (void)getpwuid_r((uid_t)json_integer_value(uid), &account, buffer, sizeof buffer, &found);
    return (found ? json_string(found->pw_name) : NULL)
               ?: json_sprintf("uid %" JSON_INTEGER_FORMAT, json_integer_value(uid));
}

json_t *caller_with_names(const json_t *caller, const char *role)
{
    json_t *named = json_deep_copy(caller) ?: json_object();
    json_t *claimed = json_object_get(named, "claimed");
    json_object_set_new(named, "role", json_string(role));
    if (json_object_get(named, "uid"))
        json_object_set_new(named, "user", name_of(json_object_get(named, "uid")));
    if (json_object_get(named, "login_uid"))
        json_object_set_new(named, "login", name_of(json_object_get(named, "login_uid")));
    json_object_del(named, "login_uid");
    if (strcmp(member_text(claimed, "sudo"), member_text(named, "login")) == 0)
        json_object_del(claimed, "sudo");
    if (!json_object_size(claimed))
        json_object_del(named, "claimed");
    return named;
}

__attribute__((format(printf, 3, 4))) static void extend(char *text, size_t size,
                                                         const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

static const char *party_of(const char *role)
{
    if (strcmp(role, "fileserver") == 0)
        return "file server";
    if (strcmp(role, "receiver") == 0)
        return "replication";
    return strcmp(role, "sender") == 0 ? "backup host" : NULL;
}

void caller_phrase(const json_t *caller, char *text, size_t size)
{
    const char *party = party_of(member_text(caller, "role"));
    const char *user = member_text(caller, "user"), *login = member_text(caller, "login");
    const char *address = member_text(caller, "address");
    text[0] = '\0';
    if (party)
        extend(text, size, "%s%s", party, *address ? " at " : *user ? " by " : "");
    if (*login && strcmp(login, user) != 0)
        extend(text, size, "%s as ", login);
    extend(text, size, "%s", *address ? address : *user || party ? user : "unknown");

    bool any = false;
    for (size_t i = 0; i < CLAIM_KINDS; i++) {
        const char *claim = member_text(json_object_get(caller, "claimed"), claim_kinds[i].key);
        if (*claim)
            extend(text, size, "%s%s%s", any ? ", " : " [claimed: ", claim_kinds[i].lead, claim);
        any |= *claim != '\0';
    }
    if (any)
        extend(text, size, "]");
}
