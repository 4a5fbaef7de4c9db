/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A snapshot catches a filesystem between any two writes, so a file's inode and its contents need
 * not change in the same one. If the inode comes first, the file stays `unsettled` and is looked at
 * again. If the contents come first, the state before that is asked for the good version.
 */
#include "snapshotter/files/trees/ledger_doubts.h"
#include "snapshotter/files/trees/name_rules.h"

#include <sys/stat.h>

#define TRACKED_MAX 200000

static void free_loss(void *pointer)
{
    struct loss *loss = pointer;
    if (loss->path != loss->good_path)
        g_free(loss->path);
    g_free(loss->good_path);
    g_free(loss);
}

static void free_tracked(void *pointer)
{
    struct tracked *file = pointer;
    if (file->doubt)
        free_loss(file->doubt);
    g_free(file->path);
    g_free(file);
}

struct ledger *ledger_new(struct examiner examiner)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    ledger->examiner = examiner;
    ledger->tracked = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_tracked);
    ledger->losses = g_ptr_array_new();
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    g_hash_table_unref(ledger->tracked);
    g_ptr_array_set_free_func(ledger->losses, free_loss);
    g_ptr_array_unref(ledger->losses);
    g_free(ledger);
}

static struct loss *new_loss(const struct ledger *ledger, enum damage_kind kind,
                             const struct version *good, const struct tracked *history)
{
    struct loss *loss = g_new(struct loss, 1);
    *loss = (struct loss){.kind = kind,
                          .good_path = g_strdup(good->file.path),
                          .last_good = good->step->label,
                          .good_id = good->file.id,
                          .good_size = good->size,
                          .first_bad = good->step == &ledger->earlier ? ledger->before.label
                                                                      : ledger->now.label,
                          .since_ms = ledger->now.time_ms,
                          .population = (uint32_t)MIN(good->step->tree->population, UINT32_MAX),
                          .good = good->condition,
                          .added = history && history->added,
                          .saved = history && history->changed_in};
    loss->path = loss->good_path;
    return loss;
}

static struct loss *open_loss(struct ledger *ledger, enum damage_kind kind,
                              const struct version *good, const struct tracked *history)
{
    struct loss *loss = new_loss(ledger, kind, good, history);
    g_ptr_array_add(ledger->losses, loss);
    return loss;
}

static void set_remains(struct loss *loss, struct tracked *file)
{
    if (loss->remains)
        loss->remains->loss = NULL;
    loss->remains = file;
    loss->by_successor = false;
    if (file)
        file->loss = loss;
}

static enum damage_kind kind_of(enum harm harm)
{
    static const enum damage_kind kinds[] = {[HARM_NONE] = DAMAGE_RENAMED,
                                             [HARM_SCRAMBLED] = DAMAGE_SCRAMBLED,
                                             [HARM_TRUNCATED] = DAMAGE_TRUNCATED,
                                             [HARM_EMPTIED] = DAMAGE_EMPTIED,
                                             [HARM_ZEROED] = DAMAGE_ZEROED};
    return kinds[harm];
}

static bool is_oddly_renamed(const char *old_path, const struct tracked *file)
{
    return name_gains_odd_extension(path_name(old_path), path_name(file->path));
}

static void note_doubt(struct ledger *ledger, struct tracked *file, struct version old)
{
    const enum harm harm = version_doubt(ledger, file, &old);
    if (harm != HARM_NONE && !file->doubt)
        file->doubt = new_loss(ledger, kind_of(harm), &old, file);
}

/* A save ends a doubt. A second overwriting may be the rest of the first, or its repair. */
static void carry_doubt(struct tracked *file, struct loss *doubt)
{
    if (doubt->kind == DAMAGE_SCRAMBLED && file->doubt && file->doubt->kind == DAMAGE_SCRAMBLED) {
        free_loss(file->doubt);
        file->doubt = doubt;
    } else {
        free_loss(doubt);
    }
}

static int look_for_cut(struct ledger *ledger, struct tracked *file, const struct version *old,
                        uint64_t effort)
{
    if (file->condition.kind != CONDITION_VALID || !version_is_cut_amid_line(ledger, file, old))
        return 0;
    file->hidden_harm = HARM_TRUNCATED;
    return ledger_examine_anew(ledger, file, effort);
}

/* For a file with no loss so far, which was `old` in the step before. */
static int look_for_harm(struct ledger *ledger, struct tracked *file, struct version old,
                         uint64_t effort)
{
    if (!file->is_regular || name_is_temporary(path_name(old.file.path)))
        return 0;
    int error = ledger_examine_anew(ledger, file, effort);
    const bool valid = file->condition.kind == CONDITION_VALID;
    if (!error)
        error = version_examine_old(ledger, &old, valid ? EFFORT_SHALLOW : effort);
    if (!error)
        error = look_for_cut(ledger, file, &old, effort);
    const enum harm harm = harm_between(old.condition, file->condition);
    if (!error && harm != HARM_NONE)
        version_skip_torn(ledger, file, &old);
    else if (!error)
        note_doubt(ledger, file, old);
    if (!error && (harm != HARM_NONE || is_oddly_renamed(old.file.path, file)))
        set_remains(open_loss(ledger, kind_of(harm), &old, file), file);
    return error;
}

/* Where just one step caught the file amid being written, which must not hide what it became. */
static bool version_before_catch(const struct ledger *ledger, const struct loss *loss,
                                 struct version *good)
{
    *good = (struct version){&ledger->earlier,
                             {.id = loss->good_id, .path = loss->good_path},
                             loss->good_size,
                             loss->good};
    return loss_may_be_a_save(loss) && !loss->by_successor && ledger->earlier.tree &&
           ledger->earlier.label == loss->last_good;
}

/* For a file that is what remains of a loss. It may have got worse, or been saved anew. */
static int reconsider(struct ledger *ledger, struct tracked *file, bool rewritten)
{
    struct loss *loss = file->loss;
    const struct condition known = file->condition;
    const uint64_t effort = ledger_full_effort(ledger);
    struct version good;
    const bool was_caught = version_before_catch(ledger, loss, &good);
    int error = ledger_examine_anew(ledger, file, effort);
    if (!error && was_caught)
        error = look_for_cut(ledger, file, &good, effort);
    if (error)
        return error;
    if (file->condition.kind == CONDITION_UNREADABLE) {
        file->condition = known; /* which is no sign that it has been mended */
        return 0;
    }
    if (loss->by_successor) {
        loss->kind = succession_kind(loss, file);
        if (loss->kind == DAMAGE_DELETED)
            set_remains(loss, NULL);
        return 0;
    }

    const bool only_renamed = loss->kind == DAMAGE_RENAMED && !rewritten;
    const enum harm harm = harm_between(loss->good, file->condition);
    ledger->made_good += harm == HARM_NONE && loss->kind == DAMAGE_SCRAMBLED;
    loss->kind = kind_of(harm);
    loss->closed = harm == HARM_NONE && !(only_renamed && is_oddly_renamed(loss->path, file));
    if (loss->closed)
        set_remains(loss, NULL);
    if (loss->closed && was_caught)
        note_doubt(ledger, file, good);
    return 0;
}

/* A damaged file whose folder is moved belongs in the new place. */
static void follow_move(struct loss *loss, const struct file_change *change)
{
    if (strcmp(path_name(change->old->path), path_name(change->new->path)) != 0)
        return;
    g_autofree char *from = path_folder(change->old->path);
    g_autofree char *home = path_folder(loss->path);
    g_autofree char *to = path_folder(change->new->path);
    if (strcmp(from, home) != 0)
        return;
    char *old_path = loss->path;
    loss->path = path_join(to, path_name(old_path));
    if (old_path != loss->good_path)
        g_free(old_path);
}

static int note_change(struct ledger *ledger, const struct file_change *change,
                       struct tracked *file)
{
    const struct seen_file *old = change->old;
    if (file->loss && change_is_rename(*change))
        follow_move(file->loss, change);
    if (file->doubt && change_is_rename(*change))
        follow_move(file->doubt, change);
    if (!change_may_rewrite(*change))
        return 0;

    const bool rewritten =
        old->size != change->new->size || old->modified_ns != change->new->modified_ns;
    file->unsettled = change_is_in_place(*change);
    file->leftover &= !rewritten;
    if (rewritten)
        file->hidden_harm = HARM_NONE;
    file->examined = false;

    const struct version before = {&ledger->before, seen_ref(old), old->size, {0}};
    struct loss *doubt = rewritten ? g_steal_pointer(&file->doubt) : NULL;
    const int error = file->loss ? reconsider(ledger, file, rewritten)
                                 : look_for_harm(ledger, file, before, ledger_full_effort(ledger));
    if (doubt)
        carry_doubt(file, doubt);
    /* A save by renaming can have its name before all of its contents, too. */
    file->unsettled |= file->loss && loss_is_harm(file->loss);
    return error;
}

static void lose_remains(struct loss *loss)
{
    if (!loss_is_harm(loss) || loss_may_be_a_save(loss))
        loss->kind = DAMAGE_DELETED;
    set_remains(loss, NULL);
}

static int note_removal(struct ledger *ledger, const struct seen_file *old, struct tracked *file)
{
    struct loss *loss = file ? file->loss : NULL;
    if (loss) {
        lose_remains(loss);
        return 0;
    }
    if ((file && file->leftover) || name_is_temporary(path_name(old->path)))
        return 0;

    struct version good = {&ledger->before, seen_ref(old), old->size, {.kind = CONDITION_PLAIN}};
    const int error = S_ISREG(old->mode) && !ledger_is_hurried(ledger)
                          ? version_examine_old(ledger, &good, EFFORT_SHALLOW)
                          : 0;
    if (error)
        return error;
    loss = open_loss(ledger, DAMAGE_DELETED, &good, file);
    loss->modified_ns = old->modified_ns;
    loss->is_folder = S_ISDIR(old->mode);
    loss->is_irregular = !S_ISREG(old->mode);
    return 0;
}

/* Takes over `file`, which is what was tracked under the old path, or NULL. */
static int apply_change(struct ledger *ledger, const struct file_change *change,
                        struct tracked *file)
{
    const struct seen_file *new = change->new;
    if (!new) {
        const int error = change->old ? note_removal(ledger, change->old, file) : 0;
        if (file)
            free_tracked(file);
        return error;
    }
    if (!file)
        file = g_new0(struct tracked, 1);
    g_free(file->path);
    file->path = g_strdup(new->path);
    file->id = new->id;
    file->size = new->size;
    file->is_regular = S_ISREG(new->mode);
    file->is_folder = S_ISDIR(new->mode);
    file->added |= !change->old;

    /* Only a corrupt folder has a name twice. */
    struct tracked *twin = g_hash_table_lookup(ledger->tracked, file->path);
    if (twin && twin->loss)
        lose_remains(twin->loss);
    g_hash_table_replace(ledger->tracked, file->path, file);

    const int error = change->old ? note_change(ledger, change, file) : 0;
    file->changed_in = ledger->now.label;
    file->changed_ms = ledger->now.time_ms;
    ledger->changed_bytes += new->size;
    return error;
}

/* Or clearing them from every folder would look like the next attack. */
static void excuse_removed_notes(struct ledger *ledger, const GArray *list)
{
    g_autoptr(GHashTable) notes = NULL;
    for (size_t i = 0; i < list->len; i++) {
        const struct file_change change = g_array_index(list, struct file_change, i);
        struct tracked *file =
            change.new ? NULL : g_hash_table_lookup(ledger->tracked, change.old->path);
        if (!file || !file->added)
            continue;
        notes = notes ?: ledger_notes(ledger);
        file->leftover |= g_hash_table_contains(notes, file);
    }
}

/* Two files may have swapped names, so all are taken out before any is put back. */
static int apply_changes(struct ledger *ledger, GArray *list)
{
    struct file_change *changes = (struct file_change *)list->data;
    void **files = g_new0(void *, list->len);
    int error = 0;
    excuse_removed_notes(ledger, list);
    for (size_t i = 0; i < list->len; i++)
        if (changes[i].old)
            g_hash_table_steal_extended(ledger->tracked, changes[i].old->path, NULL, &files[i]);
    for (size_t i = 0; i < list->len; i++) {
        if (!error)
            error = apply_change(ledger, &changes[i], files[i]);
        else if (files[i])
            free_tracked(files[i]);
        change_clear(&changes[i]); /* with a million, the ledger needs their room */
    }
    g_free(files);
    return error;
}

static int look_again(struct ledger *ledger, struct tracked *file)
{
    const struct version old = {
        &ledger->before, {.id = file->id, .path = file->path}, file->size, {0}};
    const bool first_time = file->changed_in == ledger->before.label;
    file->unsettled = ledger->now.time_ms < file->changed_ms + SETTLING_MS;
    if (file->loss) {
        /* A hurried look could miss what the one before has found. */
        const bool may_have_mended = !loss_is_harm(file->loss) || loss_may_be_a_save(file->loss) ||
                                     (first_time && !ledger_is_hurried(ledger));
        return may_have_mended ? reconsider(ledger, file, false) : 0;
    }

    const int error =
        look_for_harm(ledger, file, old, first_time ? ledger_full_effort(ledger) : EFFORT_SHALLOW);
    if (file->loss)
        file->loss->touched_in = file->changed_in;
    return error;
}

static int look_at_unsettled(struct ledger *ledger)
{
    GHashTableIter files;
    void *value;
    int error = 0;
    g_hash_table_iter_init(&files, ledger->tracked);
    while (!error && g_hash_table_iter_next(&files, NULL, &value)) {
        struct tracked *file = value;
        if (file->unsettled && file->changed_in != ledger->now.label)
            error = look_again(ledger, file);
    }
    return error;
}

/* Another file has come to where the lost one belongs. */
static int reoccupy(struct ledger *ledger, struct loss *loss, struct tracked *file)
{
    const int error = ledger_examine(ledger, file);
    const bool was_attacked = loss_is_harm(loss) || loss->one_of_many;
    const enum harm harm = was_attacked || ledger->now.time_ms < loss->since_ms + SETTLING_MS
                               ? harm_between(loss->good, file->condition)
                               : HARM_NONE;
    if (loss->remains)
        loss->remains->leftover = was_attacked;
    loss->closed = harm == HARM_NONE || loss->is_folder;
    ledger->made_good += loss->closed && was_attacked;
    loss->kind = kind_of(harm);
    file->unsettled = !loss->closed;
    file->added = false; /* so it is no copy of another, and no ransom note */
    set_remains(loss, loss->closed ? NULL : file);
    return error;
}

/* A link or a folder under its name does not make up for a file. */
static int find_reoccupied(struct ledger *ledger)
{
    int error = 0;
    for (size_t i = 0; !error && i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        struct tracked *file = g_hash_table_lookup(ledger->tracked, loss->path);
        if (!loss->closed && file && !file->loss && (file->is_regular || loss->is_irregular))
            error = reoccupy(ledger, loss, file);
    }
    return error;
}

static int oldest_first(const void *left, const void *right)
{
    const struct loss *const *a = left, *const *b = right;
    return ((*a)->since_ms > (*b)->since_ms) - ((*a)->since_ms < (*b)->since_ms);
}

/* A file that was also renamed has a loss already, whose version may be the damaged one. */
static int confirm_doubts(struct ledger *ledger)
{
    g_autoptr(GPtrArray) files = ledger_confirmed_doubts(ledger);
    int error = 0;
    for (size_t i = 0; !error && i < files->len; i++) {
        struct tracked *file = files->pdata[i];
        struct loss *loss = g_steal_pointer(&file->doubt);
        if (file->loss) {
            file->loss->closed = true;
            set_remains(file->loss, NULL);
        }
        g_ptr_array_add(ledger->losses, loss);
        set_remains(loss, file);
        file->hidden_harm = loss->kind == DAMAGE_TRUNCATED ? HARM_TRUNCATED : HARM_SCRAMBLED;
        error = ledger_examine_anew(ledger, file, EFFORT_SHALLOW);
    }
    if (files->len)
        g_ptr_array_sort(ledger->losses, oldest_first);
    return error;
}

static void drop_closed(struct ledger *ledger)
{
    guint kept = 0;
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (loss->closed)
            free_loss(loss);
        else
            ledger->losses->pdata[kept++] = loss;
    }
    g_ptr_array_set_size(ledger->losses, (gint)kept);
}

int ledger_advance(struct ledger *ledger, const struct ledger_step *step)
{
    ledger->earlier = ledger->before;
    ledger->before = ledger->now;
    ledger->now = *step;
    ledger->changed_bytes_before = ledger->changed_bytes;
    ledger->changed_bytes = ledger->spent = 0;
    if (!ledger->before.tree)
        return 0;

    const size_t known = ledger->losses->len;
    struct file_changes changes;
    int error = changes_find(ledger->before.tree, step->tree, step->scope, &changes);
    ledger->unreadable = changes.unreadable;
    ledger->most_unreadable = MAX(ledger->most_unreadable, changes.unreadable);
    if (!error)
        error = apply_changes(ledger, changes.list);
    changes_clear(&changes);
    if (!error)
        ledger_excuse_restore(ledger, known);
    if (!error)
        error = look_at_unsettled(ledger);
    if (!error)
        error = find_reoccupied(ledger);
    if (!error)
        error = ledger_match_successors(ledger);
    if (!error)
        error = confirm_doubts(ledger);
    for (size_t i = 0; step->ignores_deletions && i < ledger->losses->len; i++)
        loss_at(ledger->losses, i)->closed |= loss_at(ledger->losses, i)->kind == DAMAGE_DELETED;
    drop_closed(ledger);
    if (error)
        return error;
    ledger_mark_masses(ledger);
    ledger_remember_deleted(ledger);
    return 0;
}

static gboolean has_expired(void *path, void *value, void *oldest_ms)
{
    const struct tracked *file = value;
    (void)path;
    return !file->loss && file->changed_ms < *(uint64_t *)oldest_ms;
}

void ledger_forget_old(struct ledger *ledger)
{
    const uint64_t now_ms = ledger->now.time_ms;
    for (size_t i = 0; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        loss->closed = now_ms > loss->since_ms + (loss->kind == DAMAGE_DELETED ? HOUR_MS : WEEK_MS);
        if (loss->closed)
            set_remains(loss, NULL);
    }
    drop_closed(ledger);

    const uint64_t span_ms =
        g_hash_table_size(ledger->tracked) > TRACKED_MAX ? SETTLING_MS : WEEK_MS;
    uint64_t oldest_ms = now_ms - MIN(now_ms, span_ms);
    g_hash_table_foreach_remove(ledger->tracked, has_expired, &oldest_ms);
}
