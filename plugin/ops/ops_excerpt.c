/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The two ends of a restore test: a replica gives out excerpts without the key, and whoever has
 * the key opens them. A sender may be an intruder who has the key too, so unless the replica's
 * terms say otherwise it gets only what it last sent, and only so much a day.
 */
#include "ops/replication.h"

#include "common/bytes.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/units.h"
#include "store/api/excerpt.h"
#include "stream/receive.h"
#include "volume/describe.h"
#include "volume/memo.h"

#include <errno.h>
#include <stdlib.h>

#define SPENT_NOTE "read_back"
/* The stored count runs ahead in such steps, so that not every read costs a checkpoint. */
#define PREPAID_BYTES ((uint64_t)2 << 20)

static int check_newest(struct call *call, const struct version_info *info)
{
    struct version_id newest;
    if (snapshots_newest(call->volume, &newest, 1) != 1 || newest.serial != info->id.serial)
        return problem_set(call->problem, -ESTALE,
                           "only the replica's newest snapshot can be read back, and '%s' is not "
                           "that one: run the test again",
                           info->record.name);
    if (info->notes.origin != ORIGIN_RECEIVED)
        return problem_set(call->problem, -EACCES,
                           "the replica's newest snapshot was not sent to it, and so cannot be "
                           "read back: replicate first");
    return 0;
}

/* Days are the calendar's: the volume's clock stands still while a backup host is switched off. */
static int spend(struct call *call, uint64_t bytes, uint64_t allowance)
{
    const uint64_t today = (uint64_t)wall_clock_ms() / DAY_MS;
    uint8_t memo[16]; /* a day, and the bytes that are paid for on it */
    memo_read(call->volume, MEMO_READ_BACK, memo, sizeof memo);
    const uint64_t paid = get_le64(memo) == today ? get_le64(memo + 8) & INT64_MAX : 0;

    json_t *notes = open_volume_notes(call->opened);
    const json_t *exact = json_object_get(notes, SPENT_NOTE);
    const uint64_t spent =
        bytes + (member_number(exact, "day") == today ? member_number(exact, "bytes") : paid);
    json_decref(notes);
    if (spent > allowance)
        return problem_set(call->problem, -EDQUOT,
                           "the replica lets its sender read back %s a day, and that is used up: "
                           "try again tomorrow, or raise --test-allowance in its 'redoubt remote "
                           "receiver' command",
                           format_size(allowance).text);

    put_le64(memo, today);
    put_le64(memo + 8, min_u64(spent + PREPAID_BYTES, allowance));
    const int error =
        spent > paid ? memo_write(call->volume, MEMO_READ_BACK, memo, sizeof memo, call->problem)
                     : 0;
    if (!error)
        open_volume_set_note(
            call->opened, SPENT_NOTE,
            json_pack("{s:I, s:I}", "day", (json_int_t)today, "bytes", (json_int_t)spent));
    return error;
}

/* The replica then stays damaged until it is scrubbed, wherever the next test happens to look. */
static int explain_reading(struct call *call, int error, const char *part)
{
    if (error != -EIO && error != -EBADMSG)
        return error ? problem_set(call->problem, error, "cannot read the snapshot: %s",
                                   error_text(error))
                     : 0;
    volume_note_loss(call->volume);
    return problem_set(call->problem, -EBADMSG, "%s", part);
}

static int read_excerpt(struct call *call, struct version_id snapshot, uint64_t block,
                        unsigned count, struct excerpt *excerpt, size_t *length)
{
    struct keyslots slots;
    int error = explain_reading(call, snapshot_keyslots(call->volume, snapshot, &slots),
                                "the key slots that came with the snapshot are damaged");
    if (error)
        return error;
    error = excerpt_read(call->volume, snapshot, block, count, excerpt, length);
    return explain_reading(call, error,
                           error == -EIO ? "a block is damaged" : "the map is damaged");
}

static int check_range(struct call *call, json_int_t block, json_int_t count)
{
    if (excerpt_range_is_valid((uint64_t)block, (uint64_t)count))
        return 0;
    return problem_set(call->problem, -EINVAL, "an excerpt lies within one leaf of the map");
}

/* {name, block, count, [allowance]} -> an excerpt. The allowance is the replica's own to set. */
static int run_excerpt(struct call *call)
{
    const char *name;
    json_int_t block, count, allowance = -1;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:I, s:I, s?I}", "name", &name, "block", &block, "count",
                            &count, "allowance", &allowance)
                    ?: check_range(call, block, count)
                    ?: replica_check(call->volume, NULL, call->problem)
                    ?: version_find(call->volume, VERSION_SNAPSHOT, name, &info, call->problem);
    if (!error && allowance >= 0)
        error = check_newest(call, &info);
    if (error)
        return error;

    struct excerpt *excerpt = malloc(sizeof *excerpt);
    size_t length = 0;
    error = excerpt
                ? read_excerpt(call, info.id, (uint64_t)block, (unsigned)count, excerpt, &length)
                : -ENOMEM;
    if (!error && allowance >= 0) {
        open_volume_lock_changes(call->opened);
        error = spend(call, length, (uint64_t)allowance);
        open_volume_unlock_changes(call->opened);
    }
    if (!error)
        error = call_write(call, excerpt, length);
    free(excerpt);
    return error;
}

struct opened_excerpt {
    struct excerpt excerpt;
    struct snapshot_record record;
    uint8_t plain[LEAF_BLOCKS * BLOCK_BYTES];
};

static int explain_opening(struct call *call, int error)
{
    const char *fault = error == -EKEYREJECTED ? "the snapshot was not made with this volume's key"
                        : error == -EILSEQ     ? "the map is not the snapshot's"
                        : error == -EBADMSG    ? "a block fails the check with the key"
                                               : NULL;
    return fault ? problem_set(call->problem, -EBADMSG, "%s", fault) : error;
}

static int reply_opened(struct call *call, const struct opened_excerpt *opened, uint64_t block,
                        size_t plain_bytes)
{
    uint64_t chance = 0;
    (void)random_bytes(&chance, sizeof chance);
    return call_reply(
        call, "{s:o, s:I, s:I, s:I, s:o*}", "snapshot", fingerprint_of(&opened->record), "size",
        (json_int_t)opened->record.size, "time_ms", (json_int_t)opened->record.wall_ms, "data_near",
        (json_int_t)excerpt_data_near(&opened->excerpt, block, chance), "plain",
        all_zero(opened->plain, plain_bytes) ? NULL : hex_string(opened->plain, plain_bytes));
}

/* {block, count}, and an excerpt -> {snapshot, size, time_ms, data_near, bytes, [plain]} */
static int run_open_excerpt(struct call *call)
{
    json_int_t block, count;
    int error = call_unpack(call, "{s:I, s:I}", "block", &block, "count", &count)
                    ?: check_range(call, block, count);
    struct opened_excerpt *opened = error ? NULL : malloc(sizeof *opened);
    if (!opened)
        return error ? error : -ENOMEM;

    const ssize_t length = call_read(call, &opened->excerpt, sizeof opened->excerpt);
    error =
        length < 0
            ? (int)length
            : explain_opening(call, excerpt_open(&opened->excerpt, (size_t)length,
                                                 open_volume_keyring(call->opened), (uint64_t)block,
                                                 (unsigned)count, &opened->record, opened->plain));
    if (!error)
        error = reply_opened(call, opened, (uint64_t)block, (size_t)count * BLOCK_BYTES)
                    ?: call_reply(call, "{s:I}", "bytes", (json_int_t)length);
    explicit_bzero(opened->plain, sizeof opened->plain);
    free(opened);
    return error;
}

const struct operation excerpt_operations[] = {
    {"replica.excerpt", ROLE_RECEIVER, NEEDS_WRITABLE_IO | NEEDS_STREAM, run_excerpt},
    {"replica.open_excerpt", 0, NEEDS_KEY | NEEDS_STREAM, run_open_excerpt},
    {0},
};
