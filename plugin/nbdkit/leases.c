/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Requests hold their head's gate shared, and whatever moves the lease holds it exclusively. So a
 * claim waits for the requests under way, and one that arrives later on an older connection fails.
 * The store keeps writer and mark. Sessions need only memory: no connection outlives the process.
 */
#include "nbdkit/leases.h"

#include "common/bytes.h"
#include "store/api/blocks.h"
#include "volume/alarm_state.h"
#include "volume/former_sizes.h"
#include "volume/write_loss.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

struct leased_head {
    struct leased_head *next;
    struct open_volume *opened;
    struct version_id id;
    unsigned users;
    pthread_rwlock_t gate;
    uint64_t session;        /* the latest of the lease's writer */
    pthread_mutex_t marking; /* so that flushes at the same time cannot lower the mark */
};

static pthread_mutex_t heads_lock = PTHREAD_MUTEX_INITIALIZER;
static struct leased_head *heads;

static struct leased_head *find_or_add(struct open_volume *opened, struct version_id id)
{
    struct leased_head *head = heads;
    while (head && (head->opened != opened || head->id.serial != id.serial))
        head = head->next;
    if (head || !(head = malloc(sizeof *head)))
        return head;
    *head = (struct leased_head){
        .next = heads,
        .opened = opened,
        .id = id,
        .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .marking = PTHREAD_MUTEX_INITIALIZER,
    };
    return heads = head;
}

int leases_join(struct lease_user *user, struct open_volume *opened, struct version_id head)
{
    pthread_mutex_lock(&heads_lock);
    user->head = find_or_add(opened, head);
    if (user->head)
        user->head->users++;
    pthread_mutex_unlock(&heads_lock);
    if (user->head && user->by_lease)
        io_note_cache_above(open_volume_io(opened), true);
    return user->head ? 0 : -ENOMEM;
}

void leases_part(struct lease_user *user)
{
    if (user->head && user->by_lease)
        io_note_cache_above(open_volume_io(user->head->opened), false);
    pthread_mutex_lock(&heads_lock);
    if (user->head && --user->head->users == 0) {
        struct leased_head **link = &heads;
        while (*link != user->head)
            link = &(*link)->next;
        *link = user->head->next;
        free(user->head);
    }
    pthread_mutex_unlock(&heads_lock);
    user->head = NULL;
}

static bool holds(const struct lease_user *user, struct lease lease)
{
    return user->standing == LEASE_HELD && user->writer == lease.writer &&
           user->session == user->head->session;
}

/* Unless it has passed to someone else meanwhile. */
static int end_lease(struct leased_head *head, struct volume *volume, uint64_t writer)
{
    struct lease lease;
    pthread_rwlock_wrlock(&head->gate);
    int error = volume_get_lease(volume, head->id, &lease);
    if (!error && lease.writer == writer)
        error = volume_set_lease(volume, head->id, (struct lease){0});
    pthread_rwlock_unlock(&head->gate);
    return error;
}

int leases_enter(struct lease_user *user, struct volume *volume, bool changes)
{
    struct leased_head *head = user->head;
    int error = 0;
    while (head && !error) {
        struct lease lease = {0};
        pthread_rwlock_rdlock(&head->gate);
        if (user->by_lease || changes)
            error = volume_get_lease(volume, head->id, &lease);
        if (!error && (user->by_lease ? holds(user, lease) : !lease.writer))
            return 0;
        pthread_rwlock_unlock(&head->gate);
        if (!error)
            error = user->by_lease ? -ENOLCK : end_lease(head, volume, lease.writer);
    }
    return error;
}

void leases_leave(struct lease_user *user)
{
    if (user->head)
        pthread_rwlock_unlock(&user->head->gate);
}

static enum lease_standing judge_claim(const struct leased_head *head, struct lease lease,
                                       const struct lease_message *claim)
{
    if (lease.writer != claim->writer)
        return claim->verb == LEASE_BEGIN ? LEASE_HELD : LEASE_OTHER_WRITER;
    if (claim->session < head->session)
        return LEASE_SUPERSEDED;
    return lease.mark < claim->mark ? LEASE_OLDER_COPY : LEASE_HELD;
}

/* The mark may go down: the writer repeats what follows its own, which for a while undoes some. */
static int start_session(struct leased_head *head, struct volume *volume, struct lease old,
                         const struct lease_message *claim)
{
    int error = 0;
    if (old.writer && old.writer != claim->writer)
        error = write_loss_record(head->opened, volume, old.writer, LOSS_NOT_DETACHED);
    if (!error)
        error = volume_set_lease(volume, head->id, (struct lease){claim->writer, claim->mark});
    if (!error)
        head->session = claim->session;
    return error ? error : volume_flush(volume);
}

static int claim_lease(struct lease_user *user, struct volume *volume,
                       const struct lease_message *claim)
{
    struct leased_head *head = user->head;
    struct lease lease;
    pthread_rwlock_wrlock(&head->gate);
    int error = volume_get_lease(volume, head->id, &lease);
    user->writer = claim->writer;
    user->session = claim->session;
    user->standing = error ? LEASE_UNCLAIMED : judge_claim(head, lease, claim);
    if (user->standing == LEASE_HELD &&
        (lease.writer != claim->writer || head->session != claim->session))
        error = start_session(head, volume, lease, claim);
    if (error)
        user->standing = LEASE_UNCLAIMED;
    pthread_rwlock_unlock(&head->gate);
    return error;
}

static int flush_to_mark(struct lease_user *user, struct volume *volume, uint64_t mark)
{
    struct leased_head *head = user->head;
    struct lease lease;
    int error = leases_enter(user, volume, true);
    if (error)
        return error;
    pthread_mutex_lock(&head->marking);
    error = volume_get_lease(volume, head->id, &lease);
    if (!error && mark > lease.mark)
        error = volume_set_lease(volume, head->id, (struct lease){lease.writer, mark});
    pthread_mutex_unlock(&head->marking);
    leases_leave(user);
    return error ? error : volume_flush(volume);
}

int leases_obey(struct lease_user *user, struct volume *volume, const struct lease_message *message)
{
    switch (message->verb) {
    case LEASE_BEGIN:
    case LEASE_RESUME:
        return claim_lease(user, volume, message);
    case LEASE_FLUSH:
        return flush_to_mark(user, volume, message->mark);
    case LEASE_RELEASE: {
        const int error = end_lease(user->head, volume, message->writer);
        return error ? error : volume_flush(volume);
    }
    case LEASE_LOSS:
        return write_loss_record(user->head->opened, volume, message->writer, message->loss);
    default:
        return -EINVAL;
    }
}

int leases_report(struct lease_user *user, struct volume *volume,
                  uint8_t sector[LEASE_SECTOR_BYTES])
{
    struct lease lease;
    pthread_rwlock_rdlock(&user->head->gate);
    const int error = volume_get_lease(volume, user->head->id, &lease);
    struct lease_report report = {.standing = user->standing};
    if (!error && user->standing == LEASE_HELD && !holds(user, lease))
        report.standing = lease.writer == user->writer ? LEASE_SUPERSEDED : LEASE_OTHER_WRITER;
    pthread_rwlock_unlock(&user->head->gate);

    struct volume_status status;
    struct alarm alarm;
    volume_status(volume, &status);
    alarm_load(volume, &alarm);
    report.room_bytes = excess(status.room_bytes, volume_lease_cushion_bytes(volume));
    report.alarm = alarm_is_active(&alarm);
    report.size = status.size;
    former_sizes_load(volume, report.former_sizes);
    lease_report_encode(&report, sector);
    return error;
}
