/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/rights_register.h"

#include "admin/cli/command.h"
#include "common/files.h"

#include <errno.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>

#define NO_PARENT "-"
#define FORGOTTEN "forgotten"
#define FIRST_ROUND 1 /* records from the file have been seen in none */
#define VANISHED_MAX 5000
#define ANCESTORS_MAX 16 /* folders that were last seen at different times may form a ring */
#define SETTLED_US G_USEC_PER_SEC /* a second change within one tick leaves the time as it is */

struct folder_record {
    struct folder_id parent;
    char *rules;
    int64_t changed_us; /* the inode's time when it was last seen */
    bool is_settled;
    /* Else it has had the same rights all its life, so every snapshot of it knows as much as we. */
    bool is_kept;
    uint64_t round;        /* the last in which it was present */
    uint64_t needed_round; /* or in a version, or around such a folder */
};

struct rights_register {
    char *file;
    GMutex lock;
    GHashTable *records; /* by id */
    uint64_t round;
    bool has_news;
    int64_t forgotten_us; /* an unknown folder that is no newer may have been closed; or 0 */
    size_t absent, absent_after_sweep;
};

struct folder_id folder_id_of(int folder, const struct stat *status)
{
    struct folder_id id;
    long generation = 0;
    (void)ioctl(folder, FS_IOC_GETVERSION, &generation);
    (void)snprintf(id.text, sizeof id.text, "%jx.%x", (uintmax_t)status->st_ino,
                   (unsigned)generation);
    return id;
}

static void free_record(void *record)
{
    g_free(((struct folder_record *)record)->rules);
    g_free(record);
}

static void load_line(struct rights_register *known, const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, " ", 0);
    if (g_strv_length(fields) == 2 && !strcmp(fields[0], FORGOTTEN))
        known->forgotten_us = g_ascii_strtoll(fields[1], NULL, 10);
    if (g_strv_length(fields) != 4)
        return;
    struct folder_record *record = g_new(struct folder_record, 1);
    *record = (struct folder_record){.changed_us = g_ascii_strtoll(fields[2], NULL, 10),
                                     .rules = g_strdup(fields[3]),
                                     .is_kept = true};
    if (strcmp(fields[1], NO_PARENT) != 0)
        g_strlcpy(record->parent.text, fields[1], sizeof record->parent.text);
    g_hash_table_insert(known->records, g_strdup(fields[0]), record);
}

struct rights_register *register_open(const char *file)
{
    struct rights_register *known = g_new0(struct rights_register, 1);
    known->file = g_strdup(file);
    known->records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_record);
    known->round = FIRST_ROUND;
    g_mutex_init(&known->lock);

    FILE *in = fopen(file, "re");
    if (!in) {
        if (errno != ENOENT)
            notice("cannot read %s: %s", file, error_text(-errno));
        return known;
    }
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, in) > 0;)
        load_line(known, g_strchomp(line));
    free(line);
    (void)fclose(in);
    return known;
}

static void save_record(void *id, void *value, void *out)
{
    const struct folder_record *record = value;
    if (record->is_kept)
        (void)fprintf(out, "%s %s %jd %s\n", (const char *)id,
                      *record->parent.text ? record->parent.text : NO_PARENT,
                      (intmax_t)record->changed_us, record->rules);
}

int register_save(struct rights_register *known)
{
    struct draft draft;
    if (!known->has_news)
        return 0;
    int error = draft_open(&draft, known->file, 0600);
    if (error)
        return error;
    g_mutex_lock(&known->lock);
    if (known->forgotten_us)
        (void)fprintf(draft.out, FORGOTTEN " %jd\n", (intmax_t)known->forgotten_us);
    g_hash_table_foreach(known->records, save_record, draft.out);
    g_mutex_unlock(&known->lock);
    error = draft_commit(&draft, DRAFT_DURABLE);
    known->has_news = error != 0;
    return error;
}

/* A folder is shut off by those around it too, so they must be remembered as long as it is. */
static void keep(struct rights_register *known, struct folder_record *record)
{
    known->has_news = true;
    for (unsigned i = 0; record && i < ANCESTORS_MAX; i++) {
        record->is_kept = true;
        record = g_hash_table_lookup(known->records, record->parent.text);
    }
}

static void update(struct rights_register *known, const struct folder_sighting *seen, char *rules,
                   int64_t changed_us)
{
    struct folder_record *record = g_hash_table_lookup(known->records, seen->id.text);
    const bool is_news = record ? strcmp(record->rules, rules) != 0 ||
                                      strcmp(record->parent.text, seen->parent.text) != 0
                                : known->round == FIRST_ROUND || !seen->is_present;
    if (!record) {
        record = g_new0(struct folder_record, 1);
        g_hash_table_insert(known->records, g_strdup(seen->id.text), record);
    }
    if (seen->is_present || changed_us > record->changed_us || !record->rules) {
        g_free(record->rules);
        record->rules = g_steal_pointer(&rules);
        record->parent = seen->parent;
        record->changed_us = changed_us;
        record->is_settled = seen->is_present && g_get_real_time() - changed_us > SETTLED_US;
        record->needed_round = known->round;
        if (seen->is_present)
            record->round = known->round;
        if (is_news)
            keep(known, record);
    } else if (is_news && !record->is_kept) {
        keep(known, record);
    }
    g_free(rules);
}

static int64_t changed_us_of(const struct stat *status)
{
    const struct timespec time = status->st_ctim;
    return (int64_t)((uint64_t)time.tv_sec * G_USEC_PER_SEC) + time.tv_nsec / 1000;
}

bool register_may_have_forgotten(struct rights_register *known, struct folder_id id,
                                 const struct stat *status)
{
    g_mutex_lock(&known->lock);
    const bool may = known->forgotten_us && changed_us_of(status) <= known->forgotten_us &&
                     !g_hash_table_contains(known->records, id.text);
    g_mutex_unlock(&known->lock);
    return may;
}

bool register_note(struct rights_register *known, const struct folder_sighting *seen)
{
    /* The rights that it had then must not pass for its last. */
    if (!seen->is_present && register_may_have_forgotten(known, seen->id, &seen->status))
        return false;
    const int64_t changed_us = changed_us_of(&seen->status);

    g_mutex_lock(&known->lock);
    struct folder_record *record = g_hash_table_lookup(known->records, seen->id.text);
    const bool is_as_before = record && record->is_settled && record->changed_us == changed_us;
    if (record && seen->is_present)
        record->round = known->round;
    if (record)
        record->needed_round = known->round;
    if (record && !seen->is_present && !record->is_kept)
        keep(known, record); /* or it could later be taken for a forgotten one */
    g_mutex_unlock(&known->lock);
    if (is_as_before)
        return false;

    char *rules = admission_read(seen->folder, &seen->status);
    if (rules) {
        g_mutex_lock(&known->lock);
        update(known, seen, rules, changed_us);
        g_mutex_unlock(&known->lock);
    }
    return true;
}

static gboolean is_forgettable(void *id, void *value, void *context)
{
    (void)id;
    const struct folder_record *record = value;
    return !record->is_kept && record->round != ((const struct rights_register *)context)->round;
}

static void need_ancestors(void *id, void *value, void *context)
{
    (void)id;
    const struct rights_register *known = context;
    struct folder_record *record = value;
    if (record->needed_round != known->round)
        return;
    for (unsigned i = 0; record && i < ANCESTORS_MAX; i++) {
        record->needed_round = known->round;
        record = g_hash_table_lookup(known->records, record->parent.text);
    }
}

static gboolean forget_if_needless(void *id, void *value, void *context)
{
    (void)id;
    struct rights_register *known = context;
    const struct folder_record *record = value;
    if (record->needed_round == known->round)
        return false;
    known->forgotten_us = MAX(known->forgotten_us, record->changed_us);
    known->has_news = true;
    return true;
}

static size_t count_absent(const struct rights_register *known)
{
    size_t count = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, known->records);
    for (void *record; g_hash_table_iter_next(&each, NULL, &record);)
        count += ((const struct folder_record *)record)->round != known->round;
    return count;
}

bool register_is_crowded(const struct rights_register *known)
{
    return known->absent > known->absent_after_sweep + VANISHED_MAX;
}

/* Leaves what is in the present or in a mounted version, which the volume's size bounds. */
static void sweep(struct rights_register *known)
{
    g_hash_table_foreach(known->records, need_ancestors, known);
    g_hash_table_foreach_remove(known->records, forget_if_needless, known);
    known->absent_after_sweep = count_absent(known);
}

void register_end_round(struct rights_register *known)
{
    g_mutex_lock(&known->lock);
    g_hash_table_foreach_remove(known->records, is_forgettable, known);
    if (register_is_crowded(known))
        sweep(known);
    known->absent = count_absent(known);
    known->round++;
    g_mutex_unlock(&known->lock);
}

bool register_admits(struct rights_register *known, struct folder_id id, unsigned perms,
                     const struct visitor_ids *visitor)
{
    bool admits = true;
    g_mutex_lock(&known->lock);
    const struct folder_record *record = g_hash_table_lookup(known->records, id.text);
    for (unsigned i = 0; record && admits && i < ANCESTORS_MAX; i++) {
        admits = (admission_allows(record->rules, visitor) & perms) == perms;
        record = g_hash_table_lookup(known->records, record->parent.text);
        perms &= ACL_EXECUTE;
    }
    g_mutex_unlock(&known->lock);
    return admits;
}
