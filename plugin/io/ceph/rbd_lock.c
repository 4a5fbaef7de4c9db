/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/ceph/rbd_lock.h"

#include "common/unix_socket.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD_KEY "redoubt.holder"
#define RESERVED "reserved" /* in place of an address */
#define OTHER_KIND "?"      /* likewise, for a lock that is not the exclusive one */
#define WATCHERS_MAX 32
/* Ceph's own hour is too short for a frozen host, which may wake with writes in hand. */
#define FENCE_SECONDS (10U * 365 * 24 * 3600)
#define FENCE_SECONDS_IF_DEAD 3600U

struct holder_record {
    struct io_rbd_holder holder;
    char place[64]; /* a boot and a network namespace: how far an abstract socket reaches */
    uint64_t pulse;
};

enum lock_standing {
    VACANT,
    DEAD,      /* its process on this host has ended */
    LAPSED,    /* from an earlier boot or container of this host, and Ceph has given up on it */
    ALIVE,     /* on this host, or unknown */
    ELSEWHERE, /* on another host, alive or not */
};

static struct abstract_name pulse_name(uint64_t pulse)
{
    return abstract_name("redoubt-holder-%016" PRIx64, pulse);
}

/* Only a refusal proves that it has none. */
static bool has_pulse(uint64_t pulse)
{
    const struct abstract_name name = pulse_name(pulse);
    int fd = abstract_connect(&name, SOCK_DGRAM, NULL);
    if (fd >= 0)
        close(fd);
    return fd != -ECONNREFUSED;
}

int rbd_tenure_begin(struct rbd_tenure *tenure)
{
    uint64_t random[2];
    *tenure = (struct rbd_tenure){.pulse_fd = -1};
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return -EIO;
    tenure->token = random[0];
    tenure->pulse = random[1];
    const struct abstract_name name = pulse_name(tenure->pulse);
    tenure->pulse_fd = abstract_bind(&name, SOCK_DGRAM);
    return tenure->pulse_fd < 0 ? tenure->pulse_fd : 0;
}

void rbd_tenure_end(struct rbd_tenure *tenure)
{
    if (tenure->pulse_fd >= 0)
        close(tenure->pulse_fd);
    tenure->pulse_fd = -1;
}

/* False if /proc does not say where this is. */
static bool locate_self(struct holder_record *self)
{
    *self = (struct holder_record){.holder = {.user = geteuid()}, .place = "unknown"};
    char *host = self->holder.host;
    if (gethostname(host, sizeof self->holder.host) != 0 || !*host)
        memcpy(host, "?", 2);
    for (; *host; host++)
        *host = isascii(*host) && isgraph(*host) ? *host : '?';

    char boot[37];
    struct stat network;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool known = file && fgets(boot, sizeof boot, file) && stat("/proc/self/ns/net", &network) == 0;
    if (file)
        (void)fclose(file);
    if (known)
        (void)snprintf(self->place, sizeof self->place, "%s/%ju", boot, (uintmax_t)network.st_ino);
    return known;
}

/* Leaves `text` empty if there is none. */
static int fetch_record(struct rbd_link *link, char text[RBD_RECORD_BYTES])
{
    size_t length = RBD_RECORD_BYTES;
    int error = ceph.rbd_metadata_get(link->image, RECORD_KEY, text, &length);
    if (error)
        text[0] = '\0';
    return error == -ENOENT || error == -ERANGE ? 0 : error;
}

/* Anything malformed counts as no record. */
static struct holder_record parse_record(const char *text)
{
    struct holder_record record = {0};
    char user[11], token[17], pulse[17];
    if (sscanf(text, "%64[!-~] %127[!-~] %63[!-~] %10[0-9] %16[0-9a-f] %16[0-9a-f]",
               record.holder.host, record.holder.address, record.place, user, token, pulse) != 6)
        return (struct holder_record){0};
    record.holder.user = (uid_t)strtoul(user, NULL, 10);
    record.holder.token = strtoull(token, NULL, 16);
    record.pulse = strtoull(pulse, NULL, 16);
    return record;
}

static int store_record(struct rbd_tenure *tenure, struct rbd_link *link, const char *address)
{
    struct holder_record self;
    locate_self(&self);
    (void)snprintf(tenure->record, sizeof tenure->record, "%s %s %s %u %016" PRIx64 " %016" PRIx64,
                   self.holder.host, address, self.place, (unsigned)self.holder.user, tenure->token,
                   tenure->pulse);
    return ceph.rbd_metadata_set(link->image, RECORD_KEY, tenure->record);
}

/* Sets the address alone, which is empty if nobody has the lock. */
static int find_owner(struct rbd_link *link, struct io_rbd_holder *owner)
{
    rbd_lock_mode_t mode;
    char *address;
    size_t count = 1;
    *owner = (struct io_rbd_holder){0};
    int error = ceph.rbd_lock_get_owners(link->image, &mode, &address, &count);
    if (error == -EBUSY) {
        memcpy(owner->address, OTHER_KIND, sizeof OTHER_KIND);
        return 0;
    }
    if (error || count == 0)
        return error == -ENOENT ? 0 : error;
    (void)snprintf(owner->address, sizeof owner->address, "%s", address);
    ceph.rbd_lock_get_owners_cleanup(&address, count);
    return 0;
}

/* Ceph drops a client's watch after half a minute of silence. */
static bool is_watching(struct rbd_link *link, const char *address)
{
    rbd_image_watcher_t watchers[WATCHERS_MAX];
    size_t count = WATCHERS_MAX;
    if (ceph.rbd_watchers_list(link->image, watchers, &count) < 0)
        return true;
    bool found = false;
    for (size_t i = 0; i < count; i++)
        found = found || strcmp(watchers[i].addr, address) == 0;
    ceph.rbd_watchers_list_cleanup(watchers, count);
    return found;
}

/*
 * A read-only link cannot ask for the owner. It knows who had the lock when it was opened, and one
 * who has come since is in `record` and is watching.
 */
static int infer_owner(struct rbd_link *link, const struct holder_record *record,
                       struct io_rbd_holder *owner)
{
    *owner = (struct io_rbd_holder){0};
    if (record->holder.address[0] && is_watching(link, record->holder.address)) {
        memcpy(owner->address, record->holder.address, sizeof owner->address);
        return 0;
    }
    char tag[128], client[128], cookie[128];
    size_t lengths[] = {sizeof tag, sizeof client, sizeof cookie, sizeof owner->address};
    int exclusive;
    const ssize_t count =
        ceph.rbd_list_lockers(link->image, &exclusive, tag, &lengths[0], client, &lengths[1],
                              cookie, &lengths[2], owner->address, &lengths[3]);
    return count < 0 ? (int)count : 0;
}

static enum lock_standing judge(struct rbd_link *link, const struct holder_record *record)
{
    struct holder_record self;
    bool located = locate_self(&self);
    if (strcmp(record->holder.host, self.holder.host) != 0)
        return ELSEWHERE;
    if (located && strcmp(record->place, self.place) == 0)
        return has_pulse(record->pulse) ? ALIVE : DEAD;
    return is_watching(link, record->holder.address) ? ALIVE : LAPSED;
}

/* Returns an enum standing, or a negative errno. */
static int survey(struct rbd_tenure *tenure, struct rbd_link *link, struct io_rbd_holder *holder)
{
    /* In this order, so that a writer who comes in between shows in one or outdates the other. */
    int error = fetch_record(link, tenure->record);
    const struct holder_record record = parse_record(tenure->record);
    if (!error)
        error = link->writable ? find_owner(link, holder) : infer_owner(link, &record, holder);
    if (error)
        return error;
    const bool locked = holder->address[0];
    if (strcmp(record.holder.address, locked ? holder->address : RESERVED) != 0)
        return locked ? ALIVE : VACANT;
    memcpy(holder->host, record.holder.host, sizeof holder->host);
    return (int)judge(link, &record);
}

static int refusal_for(int standing)
{
    if (standing == ALIVE)
        return -EWOULDBLOCK;
    if (standing == ELSEWHERE)
        return -EBUSY;
    return standing < 0 ? standing : 0;
}

/* Once this client has the map with the entry, so has every OSD that answers it. */
static int blocklist(struct rbd_link *link, char *address, uint32_t seconds)
{
    int error = ceph.rados_blocklist_add(link->cluster, address, seconds);
    if (!error)
        error = ceph.rados_wait_for_latest_osdmap(link->cluster);
    return error == -EPERM ? -EACCES : error;
}

/*
 * Breaking the lock blocklists its holder too, but for an hour, and only if the pool's settings
 * allow. Ours goes on both sides of it, so that it stands whether the first or the last entry wins.
 */
static int fence(struct rbd_link *link, struct io_rbd_holder *holder, int standing)
{
    if (!holder->address[0])
        return 0;
    const uint32_t seconds = standing == DEAD ? FENCE_SECONDS_IF_DEAD : FENCE_SECONDS;
    int error = blocklist(link, holder->address, seconds);
    if (error)
        return error;
    error = ceph.rbd_lock_break(link->image, RBD_LOCK_MODE_EXCLUSIVE, holder->address);
    if (error == -ENOENT || error == -EBUSY || error == -EAGAIN)
        return -EWOULDBLOCK; /* it has changed hands */
    return error || standing == DEAD ? error : blocklist(link, holder->address, seconds);
}

int rbd_tenure_check(const struct rbd_tenure *tenure, struct rbd_link *link)
{
    char now[RBD_RECORD_BYTES];
    int error = fetch_record(link, now);
    return error || strcmp(now, tenure->record) == 0 ? error : -ESTALE;
}

/* Asking for the lock outright also makes librbd refuse to hand it over, which it else would. */
int rbd_tenure_renew(struct rbd_tenure *tenure, struct rbd_link *link)
{
    struct io_rbd_holder self;
    int error = ceph.rbd_lock_acquire(link->image, RBD_LOCK_MODE_EXCLUSIVE);
    if (error == -EROFS || error == -EBUSY || error == -EAGAIN)
        return -ESTALE;
    if (!error)
        error = rbd_tenure_check(tenure, link);
    if (!error)
        error = find_owner(link, &self);
    return error ? error : store_record(tenure, link, self.address);
}

int rbd_tenure_reserve(struct rbd_tenure *tenure, struct rbd_link *link)
{
    return store_record(tenure, link, RESERVED);
}

int rbd_tenure_read(struct rbd_tenure *tenure, struct rbd_link *link, struct io_rbd_holder *holder)
{
    return refusal_for(survey(tenure, link, holder));
}

static int succeed(struct rbd_tenure *tenure, struct rbd_link *link, struct io_rbd_holder *holder,
                   int standing)
{
    int error = fence(link, holder, standing);
    if (!error)
        error = rbd_tenure_renew(tenure, link);
    return error == -ESTALE ? -EWOULDBLOCK : error;
}

int rbd_tenure_write(struct rbd_tenure *tenure, struct rbd_link *link, struct io_rbd_holder *holder)
{
    const int standing = survey(tenure, link, holder);
    const int error = refusal_for(standing);
    return error ? error : succeed(tenure, link, holder, standing);
}

/* An owner that the record does not name may still be ours, killed between changing the two. */
static bool is_stranger(const struct rbd_tenure *tenure, struct rbd_link *link,
                        const struct io_rbd_holder *owner)
{
    if (!owner->address[0] || owner->host[0])
        return false;
    return !tenure->record[0] || strcmp(owner->address, OTHER_KIND) == 0 ||
           is_watching(link, owner->address);
}

int io_rbd_take_over(const char *name, struct io_rbd_holder *previous)
{
    struct rbd_link link;
    struct rbd_tenure tenure;
    *previous = (struct io_rbd_holder){0};
    int error = rbd_link_open(&link, name, (struct rbd_link_options){.writable = true});
    if (error)
        return error;
    error = rbd_tenure_begin(&tenure);
    const int standing = error ? error : survey(&tenure, &link, previous);
    if (standing < 0)
        error = standing;
    else if (is_stranger(&tenure, &link, previous))
        error = -EMEDIUMTYPE;
    else
        error = succeed(&tenure, &link, previous, standing);
    if (!error)
        error = rbd_tenure_reserve(&tenure, &link);
    rbd_link_close(&link);
    rbd_tenure_end(&tenure);
    return error;
}

int io_rbd_inspect(const char *name, struct io_rbd_facts *facts)
{
    struct rbd_link link;
    char cluster[40], image[32], text[RBD_RECORD_BYTES];
    int error = rbd_link_open(&link, name, (struct rbd_link_options){0});
    if (error)
        return error;
    error = ceph.rados_cluster_fsid(link.cluster, cluster, sizeof cluster);
    if (error >= 0)
        error = ceph.rbd_get_id(link.image, image, sizeof image);
    if (!error)
        error = ceph.rbd_get_size(link.image, &facts->size);
    if (!error)
        error = fetch_record(&link, text);
    rbd_link_close(&link);
    if (error)
        return error;
    (void)snprintf(facts->identity, sizeof facts->identity, "%s-%s", cluster, image);
    facts->holder = parse_record(text).holder;
    facts->holder.address[0] = '\0';
    return 0;
}
