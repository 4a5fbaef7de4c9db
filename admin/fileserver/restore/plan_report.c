/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/plan_report.h"

#include "admin/cli/output.h"
#include "admin/fileserver/restore/volume_room.h"
#include "common/bytes.h"
#include "common/escape.h"
#include "common/units.h"
#include "common/words.h"
#include "snapshotter/files/trees/file_changes.h"

#include <inttypes.h>
#include <stdio.h>

#define ROWS_SHOWN 40

static const char *const outcome_names[] = {
    [OUTCOME_PLANNED] = "planned",
    [OUTCOME_DONE] = "done",
    [OUTCOME_LEFT_ALONE] = "left-alone",
    [OUTCOME_FAILED] = "failed",
};

struct tally {
    uint64_t files, bytes, leftovers, displaced, in_snapshot;
};

static struct tally tally_of(const struct plan *plan, enum item_outcome outcome)
{
    struct tally tally = {0};
    for (size_t i = 0; i < plan->items->len; i++) {
        const struct plan_item *item = plan->items->pdata[i];
        if (item->outcome != outcome)
            continue;
        tally.files += item->path != NULL;
        tally.bytes += item->size;
        tally.leftovers += item->leftover.path != NULL;
        tally.displaced += (item->leftover.path != NULL) + (item->occupant.path != NULL);
        tally.in_snapshot += item->leftover.in_snapshot + item->occupant.in_snapshot;
    }
    return tally;
}

/* Of the items for which the volume had no room. */
struct shortfall {
    uint64_t items, bytes;
    uint64_t capacity_mib; /* more of it that would do */
    bool has_deleted;
};

static struct shortfall shortfall_of(const struct plan *plan)
{
    struct shortfall lack = {0};
    uint64_t room = 0;
    for (size_t i = 0; i < plan->items->len; i++) {
        const struct plan_item *item = plan->items->pdata[i];
        if (!item->volume_full)
            continue;
        lack.items++;
        lack.bytes += item->size;
        lack.has_deleted |= strcmp(item->kind, damage_name(DAMAGE_DELETED)) == 0;
        room += volume_room_of(item);
    }
    lack.capacity_mib = lack.items ? divide_up(volume_capacity_for(room), 1 << 20) : 0;
    return lack;
}

size_t plan_count(const struct plan *plan, enum item_outcome outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->items->len; i++)
        count += ((const struct plan_item *)plan->items->pdata[i])->outcome == outcome;
    return count;
}

static void add_fates(GPtrArray *fates, const GPtrArray *items)
{
    for (size_t i = 0; i < items->len; i++) {
        const struct plan_item *item = items->pdata[i];
        if (item->outcome != OUTCOME_PLANNED)
            continue;
        /* No path has two slashes in a row. */
        g_ptr_array_add(fates,
                        g_strdup_printf("%s//%s//%d%d%d", item->path ?: "",
                                        item->leftover.path ?: "", item->occupant.path != NULL,
                                        item->occupant.in_snapshot, item->leftover.in_snapshot));
    }
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

struct plan_digest plan_digest(const struct plan *plan)
{
    g_autoptr(GPtrArray) fates = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    struct plan_digest digest;
    add_fates(fates, plan->items);
    add_fates(fates, plan->filler);
    g_ptr_array_sort(fates, by_text);
    for (size_t i = 0; i < fates->len; i++)
        g_checksum_update(checksum, fates->pdata[i], (gssize)strlen(fates->pdata[i]) + 1);
    g_strlcpy(digest.text, g_checksum_get_string(checksum), sizeof digest.text);
    return digest;
}

struct counted_noun {
    char text[64];
};

static struct counted_noun counted(uint64_t count, const char *noun)
{
    struct counted_noun phrase;
    (void)snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 " %s%s", count, noun,
                   count == 1 ? "" : "s");
    return phrase;
}

static void add_row(struct table *table, const struct plan_item *item)
{
    AUTO_FREE char *source = escape_name(item->source ? item->source->name : "-");
    AUTO_FREE char *name = escape_name(plan_item_name(item));
    AUTO_FREE char *leftover =
        item->path && item->leftover.path ? escape_name(item->leftover.path) : NULL;
    table_cell(table, "%s", item->kind);
    table_cell(table, "%s", source);
    if (leftover)
        table_cell(table, "%s  (now %s)", name, leftover);
    else
        table_cell(table, "%s", name);
}

static void print_rows(const struct plan *plan, bool whole)
{
    struct table *table = table_new(WORDS("STATE", "FROM", "PATH"));
    size_t rows = 0;
    for (size_t i = 0; i < plan->items->len; i++) {
        const struct plan_item *item = plan->items->pdata[i];
        if (item->outcome == OUTCOME_PLANNED && (rows++ < ROWS_SHOWN || whole))
            add_row(table, item);
    }
    table_print(table);
    if (rows > ROWS_SHOWN && !whole)
        printf("... and %zu more, which --dry-run lists.\n", rows - ROWS_SHOWN);
    putchar('\n');
}

static void print_exceptions(const struct plan *plan)
{
    for (size_t i = 0; i < plan->items->len; i++) {
        const struct plan_item *item = plan->items->pdata[i];
        AUTO_FREE char *name = escape_name(plan_item_name(item));
        if (item->outcome == OUTCOME_FAILED && !item->volume_full)
            printf("Not restored: %s: %s\n", name, item->failure);
        else if (item->outcome == OUTCOME_LEFT_ALONE)
            printf("Left alone, since it has just been changed: %s\n", name);
    }
}

static void print_filler(const struct plan *plan, enum item_outcome outcome, const char *fate)
{
    for (size_t i = 0; i < plan->filler->len; i++) {
        const struct plan_item *item = plan->filler->pdata[i];
        AUTO_FREE char *name = escape_name(item->leftover.path);
        if (item->outcome == outcome)
            printf("%s: %s, %s of new noise or zeros\n", fate, name,
                   format_size(item->leftover.seen.size).text);
    }
}

static void print_destination(const struct plan *plan, const struct tally *tally)
{
    AUTO_FREE char *keeper = escape_name(plan->keeper ? plan->keeper->name : "");
    const uint64_t kept = tally->displaced - tally->in_snapshot;
    if (plan->volume_is_short)
        printf("The volume has room for only %s. What does not fit is left for a second run.\n",
               format_size(volume_room(plan)).text);
    else if (plan->free_bytes < plan->needed_bytes)
        printf("That may need %s, and the share has %s free.\n",
               format_size(plan->needed_bytes).text, format_size(plan->free_bytes).text);
    if (tally->in_snapshot)
        printf("To make room, %s will be deleted.\n",
               counted(tally->in_snapshot, "replaced or leftover file").text);
    print_filler(plan, OUTCOME_PLANNED, "To be deleted only if room runs out");
    if (plan->keeper)
        printf("The snapshot %s holds all that is deleted.\n", keeper);
    if (kept)
        printf("%s will be kept in %s, which only root can read.\n",
               counted(kept, "replaced or leftover file").text, SET_ASIDE_FOLDER);
}

void report_plan(const struct plan *plan, bool whole)
{
    const struct tally tally = tally_of(plan, OUTCOME_PLANNED);
    if (plan->since) {
        AUTO_FREE char *since = escape_name(plan->since->name);
        printf("Damage since the snapshot %s, taken at %s:\n", since,
               format_time(plan->since->identity.time * 1000).text);
    }
    if (tally.files || tally.leftovers) {
        print_rows(plan, whole);
        printf("To bring back: %s, %s.\n", counted(tally.files, "file").text,
               format_size(tally.bytes).text);
        print_destination(plan, &tally);
    } else if (!plan->items->len) {
        puts(plan->since ? "None was found, so there is nothing to restore."
                         : "The share has all of that already, so there is nothing to restore.");
    }
    if (plan->good_changes)
        printf("Left alone as good work: %s.\n",
               counted(plan->good_changes, "saved or added file").text);
    if (plan->other_deletions)
        printf("Left alone as ordinary work: %s. --deleted brings those files back too.\n",
               counted(plan->other_deletions, "other deletion").text);
    if (whole || !(tally.files || tally.leftovers))
        print_exceptions(plan);
    else if (plan_count(plan, OUTCOME_PLANNED) < plan->items->len)
        printf("%zu cannot be restored now; --dry-run says why.\n",
               plan->items->len - plan_count(plan, OUTCOME_PLANNED));
    (void)fflush(stdout);
}

void report_result(const struct plan *plan, const struct applied *applied, const char *mountpoint)
{
    const struct tally done = tally_of(plan, OUTCOME_DONE);
    g_autofree char *quoted = g_shell_quote(mountpoint);
    putchar('\n');
    print_exceptions(plan);
    print_filler(plan, OUTCOME_DONE, "Deleted to make room");
    printf("Restored %s, %s.\n", counted(done.files, "file").text, format_size(done.bytes).text);
    if (applied->run_name)
        printf("Set aside %s in %s/%s/%s. Delete that folder once all is well.\n"
               "To undo, for all or for some paths: redoubt restore %s --undo %s\n",
               counted(applied->kept, "file").text, mountpoint, SET_ASIDE_FOLDER, applied->run_name,
               quoted, applied->run_name);
    if (plan->keeper) {
        AUTO_FREE char *keeper = escape_name(plan->keeper->name);
        printf("What was deleted to make room is in the snapshot %s. To keep that, run `redoubt "
               "snapshot lock` on the storage host.\n"
               "To undo: redoubt restore %s PATH... --from %s\n",
               keeper, quoted, keeper);
    }
    if (plan->since && plan->history->alarm && !shortfall_of(plan).items)
        puts("Once the infected machine is dealt with and the files are checked, run `redoubt "
             "alarm acknowledge` on the storage host.");
    (void)fflush(stdout);
}

void report_lack_of_room(const struct plan *plan)
{
    if (plan->lacks_snapshot)
        notice("the share is full, and nothing is deleted that no snapshot holds. Run `redoubt "
               "snapshot create` on the storage host, then run this again");
    else
        notice("the share is full. Delete what is not needed, such as large files that the attack "
               "added or old folders in %s, then run this again",
               SET_ASIDE_FOLDER);
}

void report_full_volume(const struct plan *plan)
{
    const struct shortfall lack = shortfall_of(plan);
    if (!lack.items)
        return;
    notice("the volume is full, with %s still to do, %s. On the storage host, add %" PRIu64
           "M to the capacity that `redoubt status VOL` shows, with `redoubt resize VOL --capacity "
           "SIZE`; its disk must have that much free. Then run this again",
           counted(lack.items, "file").text, format_size(lack.bytes).text, lack.capacity_mib);
    if (plan->since)
        notice(
            "if it cannot grow, `redoubt recover` there needs no room, but sets later work aside");
    if (lack.has_deleted)
        notice("if the next run takes the remaining deletions for ordinary work, add --deleted");
}

static json_t *name_json(const char *name)
{
    if (!name)
        return json_null();
    AUTO_FREE char *escaped = escape_name(name);
    return json_string(name) ?: json_string(escaped);
}

static json_t *snapshot_json(const struct past_snapshot *snapshot)
{
    return name_json(snapshot ? snapshot->name : NULL);
}

static json_t *item_json(const struct plan_item *item)
{
    return json_pack("{s:o, s:s, s:o, s:I, s:o, s:s, s:o}", "path", name_json(item->path), "state",
                     item->kind, "from", snapshot_json(item->source), "size",
                     (json_int_t)item->size, "leftover", name_json(item->leftover.path), "outcome",
                     outcome_names[item->outcome], "error", name_json(item->failure));
}

static json_t *files_json(const struct plan *plan, uint64_t limit)
{
    json_t *files = json_array();
    const bool cut = plan->items->len > limit;
    for (int pass = 0; pass <= cut; pass++)
        for (size_t i = 0; i < plan->items->len && json_array_size(files) < limit; i++) {
            const struct plan_item *item = plan->items->pdata[i];
            if (!cut || (item->outcome == OUTCOME_FAILED) == (pass == 0))
                json_array_append_new(files, item_json(item));
        }
    for (size_t i = 0; i < plan->filler->len && json_array_size(files) < limit; i++)
        json_array_append_new(files, item_json(plan->filler->pdata[i]));
    return files;
}

static json_t *totals_json(const struct plan *plan)
{
    const struct tally planned = tally_of(plan, OUTCOME_PLANNED);
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "planned", (json_int_t)planned.files,
                     "planned_bytes", (json_int_t)planned.bytes, "to_set_aside",
                     (json_int_t)(planned.displaced - planned.in_snapshot), "to_delete",
                     (json_int_t)planned.in_snapshot, "filler", (json_int_t)plan->filler->len,
                     "failed", (json_int_t)plan_count(plan, OUTCOME_FAILED), "left_alone",
                     (json_int_t)plan_count(plan, OUTCOME_LEFT_ALONE));
}

json_t *report_json(const struct plan *plan, const struct applied *applied, uint64_t limit)
{
    return json_pack(
        "{s:o, s:o, s:o, s:I, s:I, s:I, s:b, s:I, s:s?, s:o, s:I, s:b, s:s?}", "totals",
        totals_json(plan), "since", snapshot_json(plan->since), "files", files_json(plan, limit),
        "good_changes", (json_int_t)plan->good_changes, "other_deletions",
        (json_int_t)plan->other_deletions, "unreadable", (json_int_t)plan->unreadable, "applied",
        applied != NULL, "restored", (json_int_t)tally_of(plan, OUTCOME_DONE).files, "set_aside",
        applied ? applied->run_name : NULL, "kept_in_snapshot", snapshot_json(plan->keeper),
        "capacity_lacking", (json_int_t)shortfall_of(plan).capacity_mib << 20, "volume_is_short",
        plan->volume_is_short, "digest", applied ? NULL : plan_digest(plan).text);
}
