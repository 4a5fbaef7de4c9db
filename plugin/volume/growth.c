/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * History and contents are forecast apart. History can grow without end, and a first fill makes
 * none. Contents stop at the volume's size, and count only by a usual day of about a week.
 */
#include "volume/growth.h"

#include "common/bytes.h"
#include "volume/memo.h"

#include <stdio.h>
#include <stdlib.h>

#define SAMPLE_BYTES ((size_t)12)
#define UNIT_BITS 18               /* the largest capacity then just fills 32 bits */
#define INTERVAL_MS (23 * HOUR_MS) /* a nightly job is not always punctual */
#define FIRST_FILL_MS (6 * INTERVAL_MS)

_Static_assert(MEMO_GROWTH + GROWTH_SAMPLES * SAMPLE_BYTES <= MEMO_FAILED_TESTS,
               "the parts lie apart");

void growth_add(struct growth *growth, struct growth_sample sample)
{
    if (growth->count && sample.wall_ms + INTERVAL_MS < growth->samples[growth->count - 1].wall_ms)
        growth->count = 0;
    if (growth->count && sample.wall_ms < growth->samples[growth->count - 1].wall_ms + INTERVAL_MS)
        return;
    if (growth->count == GROWTH_SAMPLES)
        memmove(growth->samples, growth->samples + 1, --growth->count * sizeof sample);
    growth->samples[growth->count++] = sample;
}

struct stretch {
    double bytes, days;
};

static double used_of(const struct growth_sample *sample)
{
    return (double)sample->used_bytes;
}

static double data_of(const struct growth_sample *sample)
{
    return (double)sample->data_bytes;
}

static double history_of(const struct growth_sample *sample)
{
    return used_of(sample) - data_of(sample);
}

static double rate_of(const struct stretch *stretch)
{
    return stretch->bytes / stretch->days;
}

static int by_rate(const void *a, const void *b)
{
    return (rate_of(a) > rate_of(b)) - (rate_of(a) < rate_of(b));
}

/* From each sample to the next, the quietest first. Returns how many there are. */
static unsigned sort_stretches(const struct growth *growth,
                               double (*bytes_of)(const struct growth_sample *),
                               struct stretch stretches[GROWTH_SAMPLES])
{
    const struct growth_sample *at = growth->samples;
    for (unsigned i = 0; i + 1 < growth->count; i++, at++)
        stretches[i] = (struct stretch){bytes_of(at + 1) - bytes_of(at),
                                        (double)(at[1].wall_ms - at->wall_ms) / (double)DAY_MS};
    qsort(stretches, growth->count - 1, sizeof *stretches, by_rate);
    return growth->count - 1;
}

/* Bytes a day, without the busiest day and the quietest: one reorganisation is no trend. */
static double trimmed_rate(const struct growth *growth,
                           double (*bytes_of)(const struct growth_sample *))
{
    struct stretch stretches[GROWTH_SAMPLES], sum = {0};
    const unsigned count = sort_stretches(growth, bytes_of, stretches);
    for (unsigned i = count > 2; i + 1 < count; i++) {
        sum.bytes += stretches[i].bytes;
        sum.days += stretches[i].days;
    }
    return rate_of(&sum);
}

/* Deleted files turn into history, and take no more room by that. */
static double history_rate(const struct growth *growth)
{
    const double history = trimmed_rate(growth, history_of), used = trimmed_rate(growth, used_of);
    return history < used ? history : used;
}

static double data_rate(const struct growth *growth)
{
    struct stretch stretches[GROWTH_SAMPLES];
    const unsigned count = sort_stretches(growth, data_of, stretches);
    const double median = rate_of(&stretches[(count - 1) / 2]);
    const uint64_t span_ms = growth->samples[count].wall_ms - growth->samples[0].wall_ms;
    return median > 0 && span_ms >= FIRST_FILL_MS ? median : 0;
}

static uint64_t days_for(uint64_t bytes, double rate)
{
    return rate * DAYS_LEFT_MAX > (double)bytes ? (uint64_t)((double)bytes / rate) : DAYS_LEFT_MAX;
}

uint64_t growth_days_left(const struct growth *growth, uint64_t room_bytes,
                          uint64_t unwritten_bytes)
{
    if (growth->count < 3)
        return DAYS_LEFT_MAX;
    const double history = history_rate(growth);
    const uint64_t days = days_for(room_bytes, history + data_rate(growth));
    if (unwritten_bytes >= room_bytes)
        return days;
    return max_u64(days, days_for(room_bytes - unwritten_bytes, history));
}

static void load(struct volume *volume, struct growth *growth)
{
    uint8_t part[GROWTH_SAMPLES * SAMPLE_BYTES];
    memo_read(volume, MEMO_GROWTH, part, sizeof part);
    *growth = (struct growth){0};
    for (const uint8_t *at = part; at < part + sizeof part && get_le32(at); at += SAMPLE_BYTES)
        growth_add(growth, (struct growth_sample){get_le32(at) * MINUTE_MS,
                                                  (uint64_t)get_le32(at + 4) << UNIT_BITS,
                                                  (uint64_t)get_le32(at + 8) << UNIT_BITS});
}

static int store(struct volume *volume, const struct growth *growth)
{
    uint8_t part[GROWTH_SAMPLES * SAMPLE_BYTES] = {0};
    for (unsigned i = 0; i < growth->count; i++) {
        const struct growth_sample *sample = &growth->samples[i];
        put_le32(part + i * SAMPLE_BYTES, (uint32_t)(sample->wall_ms / MINUTE_MS));
        put_le32(part + i * SAMPLE_BYTES + 4, (uint32_t)(sample->used_bytes >> UNIT_BITS));
        put_le32(part + i * SAMPLE_BYTES + 8, (uint32_t)(sample->data_bytes >> UNIT_BITS));
    }
    return memo_write(volume, MEMO_GROWTH, part, sizeof part, &(struct problem){""});
}

/* The stored samples and, if one is due, the present. Returns what the contents can still grow. */
static uint64_t load_with_present(struct volume *volume, const struct volume_status *status,
                                  struct growth *growth)
{
    struct version_info contents = {0};
    struct version_id newest = {0};
    load(volume, growth);
    if (status->replica ? !snapshots_newest(volume, &newest, 1) ||
                              version_describe(volume, newest, &contents) != 0
                        : version_find(volume, VERSION_HEAD, "", &contents, NULL) != 0)
        return 0;
    growth_add(growth, (struct growth_sample){(uint64_t)wall_clock_ms(), status->used_bytes,
                                              contents.stored_bytes + contents.map_bytes});
    return excess(contents.record.size, contents.mapped_bytes);
}

void growth_record(struct open_volume *opened, struct volume *volume)
{
    struct volume_status status;
    struct growth growth;
    volume_status(volume, &status);
    if (!status.writable)
        return;
    open_volume_lock_changes(opened);
    load_with_present(volume, &status, &growth);
    (void)store(volume, &growth); /* a sample that is missed only makes the next day longer */
    open_volume_unlock_changes(opened);
}

uint64_t growth_forecast(struct volume *volume, const struct volume_status *status)
{
    struct growth growth;
    const uint64_t unwritten_bytes = load_with_present(volume, status, &growth);
    return status->full ? 0 : growth_days_left(&growth, status->room_bytes, unwritten_bytes);
}

struct phrase days_in_words(uint64_t days)
{
    struct phrase phrase = {"under two days"};
    if (days >= 2)
        (void)snprintf(phrase.text, sizeof phrase.text, "about %u days", (unsigned)days);
    return phrase;
}
