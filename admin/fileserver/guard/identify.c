/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/identify.h"

#include "admin/cli/output.h"
#include "admin/fileserver/guard/bans.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/samba_tools.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#define DESCRIPTORS_SEARCHED 128 /* smbd accepts its client before it opens any file for it */
#define SMBSTATUS_TIME_MS 10000

/* Returns the effective user, which smbd sets to that of the client it is working for. */
static uid_t read_process(struct suspect_client *client)
{
    char line[256];
    uid_t user = (uid_t)-1;

    snprintf(line, sizeof(line), "/proc/%d/status", (int)client->pid);

    FILE *status = fopen(line, "re");

    while (status && user == (uid_t)-1 && fgets(line, sizeof(line), status)) {
        char *value = line + strcspn(line, "\t");

        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "Name:\t", 6) == 0)
            snprintf(client->program, sizeof(client->program), "%.31s", value + 1);
        if (strncmp(line, "Uid:\t", 5) == 0)
            user = strtoul(value + 1 + strcspn(value + 1, "\t"), NULL, 10);
    }
    if (status)
        fclose(status);
    return user;
}

bool process_is_restore(pid_t pid)
{
    static const char command[] = "restore";
    struct suspect_client client = {.pid = pid};
    AUTO_FREE char *path = text_format("/proc/%d/cmdline", (int)pid);
    char words[PATH_MAX + sizeof(command)] = "";
    FILE *file = fopen(path, "re");

    if (!file)
        return false;
    (void)!fread(words, 1, sizeof(words) - 2, file);
    fclose(file);
    return strcmp(words + strlen(words) + 1, command) == 0 && read_process(&client) == 0 &&
           strcmp(client.program, "redoubt") == 0;
}

/* Of its TCP connections, the one that it accepted has the lowest local port. */
static void find_client(struct suspect_client *client)
{
    unsigned lowest_port = UINT16_MAX + 1;
    int process = pidfd_open(client->pid, 0);

    for (int number = 0; process >= 0 && number < DESCRIPTORS_SEARCHED; number++) {
        struct sockaddr_in6 local = {0}; /* both families keep the port in the same place */
        union {
            struct sockaddr_in v4;
            struct sockaddr_in6 v6;
        } peer;
        socklen_t local_length = sizeof(local), peer_length = sizeof(peer);
        char text[INET6_ADDRSTRLEN];
        int copy = pidfd_getfd(process, number, 0);

        if (copy < 0)
            continue;
        if (getsockname(copy, (struct sockaddr *)&local, &local_length) == 0 &&
            getpeername(copy, (struct sockaddr *)&peer, &peer_length) == 0 &&
            ntohs(local.sin6_port) < lowest_port &&
            inet_ntop(local.sin6_family,
                      local.sin6_family == AF_INET ? (void *)&peer.v4.sin_addr : &peer.v6.sin6_addr,
                      text, sizeof(text)) &&
            address_normalise(text, client->address))
            lowest_port = ntohs(local.sin6_port);
        close(copy);
    }
    if (process >= 0)
        close(process);
}

void identify_process(pid_t pid, struct suspect_client *client)
{
    *client = (struct suspect_client){.pid = pid};

    uid_t user = read_process(client);
    bool is_samba = strncmp(client->program, "smbd", 4) == 0;

    if (is_samba)
        find_client(client);
    /* Between requests smbd may be root, which says nothing of its client. */
    if (user == (uid_t)-1 || (is_samba && user == 0))
        return;

    const struct passwd *account = getpwuid(user);

    if (account)
        snprintf(client->user, sizeof(client->user), "%s", account->pw_name);
    else
        snprintf(client->user, sizeof(client->user), "%u", user);
}

/* "ipv4:192.0.2.7:49152": the connection's own address, which no client can choose. */
static void take_session(const json_t *session, struct suspect_client *client)
{
    char endpoint[80];

    snprintf(client->user, sizeof(client->user), "%s", member_text(session, "username"));
    snprintf(endpoint, sizeof(endpoint), "%s", member_text(session, "hostname"));

    char *start = strchr(endpoint, ':');
    char *port = strrchr(endpoint, ':');

    if (port == start)
        return;
    *port = '\0';
    address_normalise(start + 1, client->address);
}

void identify_through_samba(const char *configuration, struct suspect_client *client)
{
    char *output = NULL;
    char pid[16];
    const char *key;
    json_t *session;

    samba_run(configuration, WORDS("smbstatus", "--json", "--processes"),
              &(struct child_job){.timeout_ms = SMBSTATUS_TIME_MS, .output = &output}, NULL);

    json_t *status = output ? json_loads(output, JSON_DISABLE_EOF_CHECK, NULL) : NULL;

    snprintf(pid, sizeof(pid), "%d", (int)client->pid);
    json_object_foreach(json_object_get(status, "sessions"), key, session)
    {
        if (strcmp(member_text(json_object_get(session, "server_id"), "pid"), pid) == 0)
            take_session(session, client);
    }
    json_decref(status);
    free(output);
}
