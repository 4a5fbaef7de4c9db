/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/roster.h"

#include "admin/fileserver/guard/bans.h"
#include "admin/fileserver/guard/identify.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/samba_tools.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMBSTATUS_TIME_MS 10000
#define TRUSTED_MS 250      /* no process id comes round again so soon */
#define REMEMBERED_MS 60000 /* after its end, for changes that are yet to be read */
#define SWEEP_MS 10000
#define ASK_PAUSE_MS 1000 /* after smbstatus was asked in vain */
#define SHARERS_MAX 4096

struct known_process {
    struct actor actor;
    uint64_t birth;
    uint64_t checked_ms, alive_ms;
    bool is_to_be_asked_about;
};

struct roster {
    const struct guarded_share *share;
    GMutex mutex;
    FILE *arrivals;
    GHashTable *processes; /* by id */
    GArray *sharers;
    uint64_t swept_ms, next_ask_ms;
};

/* A machine that used an account while another did. */
struct sharer {
    struct actor actor;
    uint64_t seen_ms;
    bool is_taken;
};

int roster_open(const struct guarded_share *share, const char *arrivals, struct roster **roster,
                struct problem *problem)
{
    (void)unlink(arrivals);

    /* Also for writing, so that it never reads as ended. */
    const int fd = mkfifo(arrivals, 0600) ? -1 : open(arrivals, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

    if (!file)
        return problem_set(problem, -errno, "cannot make %s: %s", arrivals, error_text(-errno));
    *roster = g_new(struct roster, 1);
    **roster = (struct roster){.share = share,
                               .arrivals = file,
                               .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                               .sharers = g_array_new(false, false, sizeof(struct sharer))};
    g_mutex_init(&(*roster)->mutex);
    return 0;
}

void roster_close(struct roster *roster)
{
    if (!roster)
        return;
    fclose(roster->arrivals);
    g_hash_table_unref(roster->processes);
    g_array_unref(roster->sharers);
    g_mutex_clear(&roster->mutex);
    g_free(roster);
}

static struct known_process *find(const struct roster *roster, pid_t pid)
{
    return g_hash_table_lookup(roster->processes, GINT_TO_POINTER(pid));
}

static struct known_process *put(struct roster *roster, pid_t pid, const struct actor *actor)
{
    struct known_process *process = g_new(struct known_process, 1);

    *process =
        (struct known_process){*actor, process_birth(pid), monotonic_ms(), monotonic_ms(), false};
    g_hash_table_insert(roster->processes, GINT_TO_POINTER(pid), process);
    return process;
}

static bool is_alive(pid_t pid, const struct known_process *process)
{
    return process->birth && process_birth(pid) == process->birth;
}

static bool has_passed_id_on(pid_t pid, const struct known_process *process)
{
    const uint64_t birth = process_birth(pid);

    return birth && birth != process->birth;
}

static bool is_same_account_elsewhere(const struct actor *other, const struct actor *client)
{
    return other->address[0] && strcmp(other->account, client->account) == 0 &&
           strcmp(other->address, client->address) != 0;
}

static void note_sharer(struct roster *roster, const struct actor *client)
{
    const struct sharer sharer = {*client, .seen_ms = monotonic_ms()};
    GArray *sharers = roster->sharers;

    for (unsigned i = sharers->len; i-- > 0;)
        if (actor_equal(&g_array_index(sharers, struct sharer, i).actor, client))
            g_array_remove_index(sharers, i);
    if (sharers->len == SHARERS_MAX)
        g_array_remove_index(sharers, 0);
    g_array_append_val(sharers, sharer);
}

/* An IPv4 and an IPv6 address at once are likely one machine. */
static void note_company(struct roster *roster, const struct actor *client)
{
    GHashTableIter each;
    void *pid, *value;

    for (g_hash_table_iter_init(&each, roster->processes);
         g_hash_table_iter_next(&each, &pid, &value);) {
        const struct known_process *other = value;

        if (is_same_account_elsewhere(&other->actor, client) &&
            !strchr(other->actor.address, ':') == !strchr(client->address, ':') &&
            is_alive(GPOINTER_TO_INT(pid), other)) {
            note_sharer(roster, &other->actor);
            note_sharer(roster, client);
        }
    }
}

/* A terminal server brings several accounts over one connection, and then none can be blamed. */
static void admit(struct roster *roster, pid_t pid, const char *address, const char *account)
{
    struct known_process *known = find(roster, pid);
    struct actor client = {0};

    if (pid <= 0 || !address_normalise(address, client.address))
        return;
    if (strlen(account) < sizeof client.account && !strpbrk(account, "/\r\n"))
        g_strlcpy(client.account, account, sizeof client.account);
    if (!known || !known->actor.address[0] || has_passed_id_on(pid, known))
        put(roster, pid, &client);
    else if (strcmp(known->actor.account, client.account) != 0)
        known->actor.account[0] = '\0';
    if (client.account[0])
        note_company(roster, &client);
}

/* Each line is one short write, and so arrives whole. */
static void read_arrivals(struct roster *roster)
{
    char line[1024];

    while (fgets(line, sizeof line, roster->arrivals)) {
        line[strcspn(line, "\n")] = '\0';

        g_auto(GStrv) words = g_strsplit(line, " ", 3);

        if (g_strv_length(words) == 3)
            admit(roster, (pid_t)strtol(words[0], NULL, 10), words[1], words[2]);
    }
    clearerr(roster->arrivals);
}

/* "hostname" is "ipv4:192.0.2.7:49152": the connection's own address, which no client chooses. */
static void admit_session(struct roster *roster, const json_t *session)
{
    const char *pid = member_text(json_object_get(session, "server_id"), "pid");
    AUTO_FREE char *endpoint = text_copy(member_text(session, "hostname"));
    AUTO_FREE char *account = text_copy(member_text(session, "username"));
    char *start = strchr(endpoint, ':'), *port = strrchr(endpoint, ':');

    if (port == start)
        return;
    *port = '\0';
    /* As Samba spells it for the hook. */
    for (char *at = account; (at = strpbrk(at, "`\"';%$")) && (*at != '$' || at[1]);)
        *at = '_';
    admit(roster, (pid_t)strtol(pid, NULL, 10), start + 1, account);
}

static void read_sessions(struct roster *roster)
{
    AUTO_FREE char *output = NULL;
    const char *key;
    json_t *session;

    samba_run(roster->share->configuration, WORDS("smbstatus", "--json", "--processes"),
              &(struct child_job){.timeout_ms = SMBSTATUS_TIME_MS, .output = &output}, NULL);

    json_t *status = output ? json_loads(output, JSON_DISABLE_EOF_CHECK, NULL) : NULL;

    json_object_foreach(json_object_get(status, "sessions"), key, session)
    {
        admit_session(roster, session);
    }
    json_decref(status);
}

void roster_ask_samba(struct roster *roster)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);

    read_sessions(roster);
}

static gboolean is_long_gone(void *pid, void *value, void *context)
{
    struct known_process *process = value;
    const struct roster *roster = context;

    if (is_alive(GPOINTER_TO_INT(pid), process))
        process->alive_ms = monotonic_ms();
    /* By the sweep before, so that a guard that was held up forgets nobody too early. */
    return process->alive_ms + REMEMBERED_MS < roster->swept_ms;
}

void roster_update(struct roster *roster)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);

    read_arrivals(roster);
    if (monotonic_ms() < roster->swept_ms + SWEEP_MS)
        return;
    g_hash_table_foreach_remove(roster->processes, is_long_gone, roster);
    roster->swept_ms = monotonic_ms();
}

static struct known_process *meet(struct roster *roster, pid_t pid)
{
    struct actor actor = identify_process(pid);
    const bool is_samba = g_str_has_prefix(actor.program, "smbd") && process_is_roots(pid);

    /* Between requests smbd is root, which says nothing of its client. */
    if (is_samba)
        actor.account[0] = '\0';
    put(roster, pid, &actor)->is_to_be_asked_about = is_samba;
    return find(roster, pid);
}

/* No change is recorded meanwhile, so processes that serve no client must not keep this busy. */
static struct known_process *ask_about(struct roster *roster, pid_t pid)
{
    find(roster, pid)->is_to_be_asked_about = false;
    read_sessions(roster);

    struct known_process *process = find(roster, pid);

    if (!process->actor.address[0])
        roster->next_ask_ms = monotonic_ms() + ASK_PAUSE_MS;
    return process;
}

struct actor roster_identify(struct roster *roster, pid_t pid)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);
    struct known_process *process = find(roster, pid);

    if (process && monotonic_ms() < process->checked_ms + TRUSTED_MS)
        return process->actor;
    if (!process || has_passed_id_on(pid, process))
        process = meet(roster, pid);
    if (process->is_to_be_asked_about && monotonic_ms() >= roster->next_ask_ms)
        process = ask_about(roster, pid);
    process->checked_ms = monotonic_ms();
    return process->actor;
}

static bool is_bystander(const struct roster *roster, const struct actor *other,
                         const struct actor *client)
{
    return is_same_account_elsewhere(other, client) &&
           !bans_have_address(roster->share, other->address);
}

bool roster_account_is_shared(struct roster *roster, const struct actor *client)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);
    GHashTableIter each;
    void *pid, *value;

    read_arrivals(roster);
    for (unsigned i = 0; i < roster->sharers->len; i++) {
        const struct sharer *sharer = &g_array_index(roster->sharers, struct sharer, i);

        if (monotonic_ms() < sharer->seen_ms + WEEK_MS &&
            is_bystander(roster, &sharer->actor, client))
            return true;
    }
    for (g_hash_table_iter_init(&each, roster->processes);
         g_hash_table_iter_next(&each, &pid, &value);) {
        const struct known_process *other = value;

        if (is_bystander(roster, &other->actor, client) && is_alive(GPOINTER_TO_INT(pid), other))
            return true;
    }
    return false;
}

void roster_add_addresses(struct roster *roster, const char *account, GHashTable *addresses)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);
    GHashTableIter each;
    void *value;

    for (unsigned i = 0; i < roster->sharers->len; i++)
        actor_add_address(&g_array_index(roster->sharers, struct sharer, i).actor, account,
                          addresses);
    for (g_hash_table_iter_init(&each, roster->processes);
         g_hash_table_iter_next(&each, NULL, &value);)
        actor_add_address(&((const struct known_process *)value)->actor, account, addresses);
}

bool roster_take_sharer(struct roster *roster, struct actor *client)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);

    for (unsigned i = 0; i < roster->sharers->len; i++) {
        struct sharer *sharer = &g_array_index(roster->sharers, struct sharer, i);

        if (!sharer->is_taken) {
            *client = sharer->actor;
            sharer->is_taken = true;
            return true;
        }
    }
    return false;
}

void roster_cut_off(struct roster *roster, const char *account)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roster->mutex);
    GHashTableIter each;
    void *pid, *value;

    read_arrivals(roster);
    for (g_hash_table_iter_init(&each, roster->processes);
         g_hash_table_iter_next(&each, &pid, &value);) {
        const struct known_process *process = value;

        if (process->actor.address[0] && strcmp(process->actor.account, account) == 0 &&
            is_alive(GPOINTER_TO_INT(pid), process))
            kill(GPOINTER_TO_INT(pid), SIGTERM);
    }
}
