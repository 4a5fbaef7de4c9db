/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/logbook.h"

#include "common/bytes.h"
#include "common/members.h"
#include "log/log_kinds.h"

#include <pthread.h>
#include <stdlib.h>

#define WAITING_MAX (LOG_BATCH_MAX - 1) /* a commit may also record damage */
/* Of one event from anybody but the admin, who must not be able to flush the recent entries. */
#define OUTSIDERS_PER_DAY 300
#define RETRY_MS 5000

struct logbook {
    struct io *io;
    pthread_mutex_t lock;
    struct log_entry waiting[WAITING_MAX];
    unsigned waiting_count;
    unsigned waiting_told; /* so many of them have been looked at for news */
    uint64_t retry_ms;
    uint64_t newest_news;     /* no untold entry has a higher number */
    struct log_entry refused; /* the last that was one too many for its day */
};

struct logbook *logbook_new(struct io *io)
{
    struct logbook *book = malloc(sizeof *book);
    if (book)
        *book = (struct logbook){
            .io = io, .lock = PTHREAD_MUTEX_INITIALIZER, .newest_news = UINT64_MAX};
    return book;
}

void logbook_free(struct logbook *book)
{
    free(book);
}

int logbook_enter(struct logbook *book, struct log_area *area, unsigned rings)
{
    pthread_mutex_lock(&book->lock);
    return log_area_load(area, book->io, rings);
}

void logbook_leave(struct logbook *book, struct log_area *area)
{
    log_area_free(area);
    pthread_mutex_unlock(&book->lock);
}

/* Of the entries in a ring that are of one event, and failed or did not as a new one. */
struct entry_counts {
    unsigned this_year, today;
    bool destination_today;
};

static bool has_destination(const struct log_entry *entry, const char *destination)
{
    json_t *details = *destination ? log_entry_details(entry) : NULL;
    const bool same = details && strcmp(member_text(details, "destination"), destination) == 0;
    json_decref(details);
    return same;
}

static struct entry_counts count_alike(const struct log_ring *ring, const struct log_entry *entry,
                                       const char *destination)
{
    const uint64_t now_ms = log_number(entry->wall_ms);
    struct entry_counts tally = {0};
    for (uint64_t position = ring->first; position < ring->end; position++) {
        const struct log_slot *slot = log_ring_at(ring, position);
        if (!slot || !log_entry_is(&slot->entry, entry->event) ||
            (slot->entry.outcome == LOG_FAILED) != (entry->outcome == LOG_FAILED))
            continue;
        const uint64_t then_ms = log_number(slot->entry.wall_ms);
        tally.this_year += excess(now_ms, then_ms) < LOG_KEPT_MS;
        if (then_ms / DAY_MS != now_ms / DAY_MS)
            continue;
        tally.today++;
        tally.destination_today |= has_destination(&slot->entry, destination);
    }
    return tally;
}

static bool is_to_be_kept(const struct log_kind *kind, const struct log_entry *entry,
                          struct entry_counts kept)
{
    const unsigned share = entry->outcome == LOG_FAILED ? kind->failed_share : kind->share;
    return kept.this_year < share &&
           (!kind->per_day || (kept.today < kind->per_day && !kept.destination_today));
}

static void mark_last_today(struct log_entry *entry, json_t *details)
{
    const struct log_entry unmarked = *entry;
    json_object_set_new(details, "last_today", json_true());
    log_entry_make(entry, unmarked.event, details, json_object_get(details, "by"));
    entry->wall_ms = unmarked.wall_ms;
    entry->outcome = unmarked.outcome;
}

static bool is_admin(const json_t *caller)
{
    return strcmp(member_text(caller, "role"), "admin") == 0;
}

/* RING_COUNT if it is one too many for either. */
static enum log_ring_name choose_ring(const struct log_area *area, const struct log_kind *kind,
                                      struct log_entry *entry)
{
    json_t *details = log_entry_details(entry);
    const bool by_admin = is_admin(json_object_get(details, "by"));
    const struct entry_counts kept =
        count_alike(&area->rings[RING_KEPT], entry, member_text(details, "destination"));
    const unsigned today = kept.today + count_alike(&area->rings[RING_RECENT], entry, "").today;
    enum log_ring_name name = is_to_be_kept(kind, entry, kept) ? RING_KEPT : RING_RECENT;
    if ((kind->traits & KIND_ONCE_A_DAY && today) || (!by_admin && today >= OUTSIDERS_PER_DAY))
        name = RING_COUNT;
    else if (!by_admin && today == OUTSIDERS_PER_DAY - 1)
        mark_last_today(entry, details);
    json_decref(details);
    return name;
}

static bool place(struct log_area *area, struct log_entry entry, struct log_pin *pin)
{
    const struct log_kind *kind = log_kind_find(entry.event);
    const enum log_ring_name name = kind ? choose_ring(area, kind, &entry) : RING_COUNT;
    if (name == RING_COUNT)
        return false;
    const struct log_ring *ring = &area->rings[name];
    const struct log_slot *last = log_ring_at(ring, ring->end - 1);
    if (last)
        log_entry_hash(&last->entry, entry.previous);
    entry.origin = area->head.origin;
    entry.index = htole64(ring->end);
    entry.number = area->head.number = htole64(log_number(area->head.number) + 1);
    entry.recent = name == RING_RECENT;
    log_area_add(area, name, &entry);
    if (name == RING_KEPT && !kind->per_day)
        *pin = log_pin_of(log_ring_at(ring, ring->end - 1));
    return true;
}

/* Appending mends the head and moves the pin, which would otherwise wipe out the traces. */
static void record_new_faults(struct log_area *area, struct log_pin *pin)
{
    /* Without a head all rings are loaded, but those of copies must never change the count. */
    struct log_area own = *area;
    own.rings[RING_KEPT_COPIES].slots = own.rings[RING_RECENT_COPIES].slots = NULL;
    json_t *faults = log_faults(&own, pin, 0);
    const bool lost = log_head_is_lost(area), broken = log_breaks_pin(area, pin);
    const size_t count = json_array_size(faults), lasting = count - lost - broken;
    const uint64_t broken_pin = broken ? htole64(pin->hash[0]) : 0;
    if (lost || lasting > log_number(area->head.faults) ||
        (broken && broken_pin != area->head.broken_pin)) {
        struct log_entry entry;
        json_t *details = json_pack("{s:O}", "fault", json_array_get(faults, count - 1));
        json_t *caller = json_pack("{s:s, s:s}", "role", "admin", "user", "Redoubt");
        log_entry_make(&entry, "log-damaged", details, caller);
        place(area, entry, pin);
        json_decref(details);
        json_decref(caller);
    }
    area->head.faults = htole64(lasting);
    area->head.broken_pin = broken_pin;
    json_decref(faults);
}

static int write_waiting(struct logbook *book, struct log_area *area, struct log_pin *pin)
{
    const uint64_t number = area->head.number;
    struct log_pin moved = *pin;
    record_new_faults(area, &moved);
    for (unsigned i = 0; i < book->waiting_count; i++)
        if (!place(area, book->waiting[i], &moved))
            book->refused = book->waiting[i];
    const int error = area->head.number == number ? 0 : log_area_commit(area);
    book->retry_ms = monotonic_ms() + RETRY_MS;
    if (error)
        return error;
    if (area->head.number != number)
        book->newest_news = UINT64_MAX;
    book->waiting_count = book->waiting_told = 0;
    *pin = moved;
    return 0;
}

/* Entries that come daily wait only in the first half, so that they cannot crowd out a grave one.
 */
static bool may_wait(const struct logbook *book, const struct log_entry *entry)
{
    const struct log_kind *kind = log_kind_find(entry->event);
    const bool grave = entry->weakens || (kind && !kind->per_day);
    return book->waiting_count < (grave ? WAITING_MAX : WAITING_MAX / 2);
}

/* Spares reading the whole log for each entry of a flood. */
static bool is_refused_again(struct logbook *book, const struct log_entry *entry,
                             const json_t *caller)
{
    pthread_mutex_lock(&book->lock);
    const bool again =
        !is_admin(caller) && log_entry_is(entry, book->refused.event) &&
        entry->outcome == book->refused.outcome &&
        log_number(entry->wall_ms) / DAY_MS == log_number(book->refused.wall_ms) / DAY_MS;
    pthread_mutex_unlock(&book->lock);
    return again;
}

int logbook_append(struct logbook *book, const struct log_act *act, struct log_pin *pin)
{
    struct log_area area;
    struct log_entry entry;
    log_entry_make(&entry, act->event, act->details, act->caller);
    if (is_refused_again(book, &entry, act->caller))
        return 0;
    int error = logbook_enter(book, &area, RINGS_OWN);
    if (!error && !may_wait(book, &entry))
        error = write_waiting(book, &area, pin);
    if (may_wait(book, &entry))
        book->waiting[book->waiting_count++] = entry;
    else
        error = -ENOBUFS;
    if (!error)
        error = write_waiting(book, &area, pin);
    logbook_leave(book, &area);
    return error;
}

void logbook_write_waiting(struct logbook *book)
{
    pthread_mutex_lock(&book->lock);
    const bool waits = book->waiting_count > 0;
    pthread_mutex_unlock(&book->lock);
    if (waits)
        (void)logbook_record_faults(book, (struct log_pin){0});
}

int logbook_record_faults(struct logbook *book, struct log_pin pin)
{
    struct log_area area;
    const int error = logbook_enter(book, &area, RINGS_OWN) ?: write_waiting(book, &area, &pin);
    logbook_leave(book, &area);
    return error;
}

static void gather_news(const struct log_area *area, uint64_t after, json_t *news)
{
    for (enum log_ring_name name = RING_KEPT; name <= RING_RECENT; name++) {
        const struct log_ring *ring = &area->rings[name];
        for (uint64_t position = ring->first; position < ring->end; position++) {
            const struct log_slot *slot = log_ring_at(ring, position);
            if (slot && slot->entry.weakens && log_number(slot->entry.number) > after)
                json_array_append_new(news, log_entry_describe(&slot->entry));
        }
    }
}

static void gather_waiting(struct logbook *book, json_t *news)
{
    for (; book->waiting_told < book->waiting_count; book->waiting_told++)
        if (book->waiting[book->waiting_told].weakens)
            json_array_append_new(news, log_entry_describe(&book->waiting[book->waiting_told]));
}

int logbook_news(struct logbook *book, struct log_pin *pin, uint64_t *after, json_t *news)
{
    pthread_mutex_lock(&book->lock);
    const bool due = book->newest_news > *after || book->waiting_told < book->waiting_count ||
                     (book->waiting_count && monotonic_ms() >= book->retry_ms);
    pthread_mutex_unlock(&book->lock);
    if (!due)
        return 0;

    struct log_area area;
    int error = logbook_enter(book, &area, RINGS_OWN);
    if (!error && write_waiting(book, &area, pin) != 0) {
        log_area_free(&area); /* it has entries that the disk has not */
        error = log_area_load(&area, book->io, RINGS_OWN);
    }
    if (!error) {
        /* A log that was erased counts from 1 again. */
        const uint64_t number = log_number(area.head.number);
        gather_news(&area, max_u64(*after > number ? 0 : *after, log_number(area.head.told)), news);
        book->newest_news = json_array_size(news) ? number : 0;
        *after = number;
        gather_waiting(book, news);
    }
    logbook_leave(book, &area);
    return error;
}
