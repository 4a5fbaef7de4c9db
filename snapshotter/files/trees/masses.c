/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells deleting and renaming as people do it from the same on a scale that only an attack has. */
#include "snapshotter/files/trees/ledger_state.h"
#include "snapshotter/files/trees/name_rules.h"

#define QUARTER_FILES_MIN 20
#define QUARTER_SPAN_MS HOUR_MS
#define SCATTERED_FILES 200
#define SCATTERED_PER_PLACE 25
#define SCATTERED_SPAN_MS (10 * MINUTE_MS)
#define RENAMED_FILES 20
#define ATTACK_EXTENSION_FILES 3
#define BURST_FILES 10
#define BURST_GAP_MS 20000
#define BURST_AGE_MS DAY_MS
#define EXPLAINING_FILES 5

/* Those of one kind from the last `span_ms`, oldest first. */
static GPtrArray *recent(const struct ledger *ledger, enum damage_kind kind, uint64_t span_ms)
{
    GPtrArray *found = g_ptr_array_new();
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (loss->kind == kind && !loss->by_restore &&
            ledger->now.time_ms - loss->since_ms <= span_ms)
            g_ptr_array_add(found, loss);
    }
    return found;
}

/* Clearing away what an acknowledged attack has left is no new one. */
static bool was_worthless(const struct loss *loss)
{
    return loss->good.kind == CONDITION_NOISE || loss->good.kind == CONDITION_BROKEN;
}

/* Files that come and go, as unpacked archives do, count only as far as the tree has shrunk. */
static bool is_a_quarter(const struct ledger *ledger, const GPtrArray *deleted)
{
    uint64_t files = 0, old = 0, added = 0, peak = 0;
    for (size_t i = 0; i < deleted->len; i++) {
        const struct loss *loss = loss_at(deleted, i);
        if (was_worthless(loss))
            continue;
        files += !loss->is_folder;
        *(loss->added ? &added : &old) += 1;
        peak = MAX(peak, loss->population);
    }
    const uint64_t shrinkage = peak - MIN(peak, ledger->now.tree->population);
    return files >= QUARTER_FILES_MIN && 4 * (old + MIN(added, shrinkage)) >= peak;
}

/*
 * The nearest folder that still stands. A snapshot can come amid the deletion of one folder, so
 * all that went from the same parent is one place, unless that is the root.
 */
static char *place_of(const char *path, GHashTable *deleted_folders)
{
    char *place = path_folder(path);
    while (strchr(place, '/') && g_hash_table_contains(deleted_folders, place))
        *strrchr(place, '/') = '\0';
    return place;
}

static bool is_scattered(const GPtrArray *deleted)
{
    g_autoptr(GHashTable) folders = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) places = tally_new();
    size_t counted = 0;
    for (size_t i = 0; i < deleted->len; i++)
        if (loss_at(deleted, i)->is_folder)
            g_hash_table_add(folders, loss_at(deleted, i)->path);
    for (size_t i = 0; i < deleted->len && counted < SCATTERED_FILES; i++)
        if (!loss_at(deleted, i)->is_folder && !was_worthless(loss_at(deleted, i)))
            counted +=
                tally(places, place_of(loss_at(deleted, i)->path, folders)) <= SCATTERED_PER_PLACE;
    return counted >= SCATTERED_FILES;
}

/* Where the run of losses begins that holds the one at `last`. */
static size_t start_of_burst(const GPtrArray *losses, size_t last, uint64_t gap_ms)
{
    while (last > 0 &&
           loss_at(losses, last)->since_ms - loss_at(losses, last - 1)->since_ms <= gap_ms)
        last--;
    return last;
}

/* The later half is the attack's, and sets its pace. So are earlier waves, but not stragglers. */
static void mark_attack(const GPtrArray *losses)
{
    const size_t middle = losses->len / 2;
    uint64_t gap_ms = BURST_GAP_MS;
    for (size_t i = middle + 1; i < losses->len; i++)
        gap_ms = MAX(gap_ms, 2 * (loss_at(losses, i)->since_ms - loss_at(losses, i - 1)->since_ms));
    for (size_t end = losses->len, first; end > 0; end = first) {
        first = start_of_burst(losses, end - 1, gap_ms);
        for (size_t i = first; i < end && (end > middle || end - first >= BURST_FILES); i++)
            loss_at(losses, i)->one_of_many = true;
    }
}

/* Once many have been marked, they must not drag each later, ordinary deletion along. */
static void keep_unexplained(GPtrArray *losses)
{
    guint kept = 0;
    uint64_t attack_ms = 0;
    for (size_t i = 0; i < losses->len; i++) {
        struct loss *loss = loss_at(losses, i);
        loss->one_of_many |= attack_ms && loss->since_ms <= attack_ms + BURST_GAP_MS;
        if (loss->one_of_many)
            attack_ms = loss->since_ms;
        else
            losses->pdata[kept++] = loss;
    }
    g_ptr_array_set_size(losses, (gint)kept);
}

static void mark_deletions(const struct ledger *ledger)
{
    g_autoptr(GPtrArray) this_hour = recent(ledger, DAMAGE_DELETED, QUARTER_SPAN_MS);
    g_autoptr(GPtrArray) lately = recent(ledger, DAMAGE_DELETED, SCATTERED_SPAN_MS);
    keep_unexplained(this_hour);
    keep_unexplained(lately);
    if (is_scattered(lately) || ledger_shows_picking(ledger, lately))
        mark_attack(lately);
    else if (is_a_quarter(ledger, this_hour))
        mark_attack(this_hour);
}

static char *new_extension(const struct loss *loss)
{
    return g_strdup(name_extension(path_name(loss->remains->path)));
}

/* A file that was noise already shows no harm, but it got the same extension as those that do. */
static void mark_renamings(const struct ledger *ledger)
{
    g_autoptr(GPtrArray) renamed = recent(ledger, DAMAGE_RENAMED, UINT64_MAX);
    g_autoptr(GHashTable) extensions = tally_new();
    for (size_t i = 0; renamed->len && i < ledger->losses->len; i++) {
        const struct loss *loss = loss_at(ledger->losses, i);
        if (loss->remains && (loss_is_harm(loss) || loss->one_of_many) &&
            !loss_may_be_a_save(loss) && strcmp(loss->path, loss->remains->path) != 0)
            tally(extensions, new_extension(loss));
    }
    for (size_t i = 0; i < renamed->len; i++) {
        struct loss *loss = loss_at(renamed, i);
        g_autofree char *extension = new_extension(loss);
        loss->one_of_many |=
            GPOINTER_TO_SIZE(g_hash_table_lookup(extensions, extension)) >= ATTACK_EXTENSION_FILES;
    }
    keep_unexplained(renamed);
    if (renamed->len >= RENAMED_FILES)
        mark_attack(renamed);
}

void ledger_mark_masses(struct ledger *ledger)
{
    mark_deletions(ledger);
    mark_renamings(ledger);
    ledger_mark_harm(ledger);
}

static bool counts(const struct loss *loss)
{
    return !loss->is_folder && (loss_is_harm(loss) || loss->one_of_many || loss->in_attack);
}

/*
 * The latest run of deletions or renamings that someone might raise an alarm for: [first, end). One
 * that is a day old, or was followed by scrambling, is not what they have noticed.
 */
static void find_burst(const struct ledger *ledger, size_t *first, size_t *end)
{
    const GPtrArray *losses = ledger->losses;
    for (*end = losses->len; *end > 0; --*end) {
        const struct loss *last = loss_at(losses, *end - 1);
        size_t count = 0;
        if (last->since_ms + BURST_AGE_MS < ledger->now.time_ms ||
            (loss_is_harm(last) && !loss_may_be_a_save(last)))
            break;
        *first = start_of_burst(losses, *end - 1, BURST_GAP_MS);
        for (size_t i = *first; i < *end; i++)
            count += !loss_at(losses, i)->is_folder && !loss_at(losses, i)->by_restore;
        if (count >= BURST_FILES)
            return;
        *end = *first + 1;
    }
    *first = *end = 0;
}

GPtrArray *ledger_damage(const struct ledger *ledger, enum deletions deletions)
{
    GPtrArray *damage = g_ptr_array_new();
    size_t sure = ledger->made_good, first = 0, end = 0;
    for (size_t i = 0; i < ledger->losses->len; i++)
        sure += counts(loss_at(ledger->losses, i));
    if (deletions == DELETIONS_LIKELY && sure < EXPLAINING_FILES)
        find_burst(ledger, &first, &end);
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        const bool wanted = (i >= first && i < end && !loss->by_restore) ||
                            (deletions == DELETIONS_ALL && loss->kind == DAMAGE_DELETED);
        if (counts(loss) || (wanted && !loss->is_folder))
            g_ptr_array_add(damage, loss);
    }
    return damage;
}
