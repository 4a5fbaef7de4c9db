/* SPDX-License-Identifier: BSD-3-Clause */
/* Looking through all snapshots, for a name or for the versions of one file. */
#include "common/heap_text.h"
#include "snapshotter/files/helper/operations.h"
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/helper/view.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

#define EFFORT ((uint64_t)64 << 20)
#define SUMMED_BYTES_MAX ((uint64_t)64 << 20)

typedef int view_visitor(void *context, const struct snapshot_view *earlier,
                         const struct snapshot_view *view);

/* Passes over snapshots that cannot be read, unless that is all of them. */
static int visit_views(struct task *task, view_visitor *visit, void *context)
{
    const json_t *snapshots = json_object_get(task->arguments, "snapshots");
    struct snapshot_view *earlier = NULL;
    json_int_t skipped = 0;
    int error = 0, opening_error = 0;
    for (size_t i = 0; !error && i < json_array_size(snapshots); i++) {
        struct snapshot_view *view;
        opening_error = view_open(json_array_get(snapshots, i), earlier, &view, task->problem);
        skipped += opening_error == -EUCLEAN || opening_error == -EIO || opening_error == -EBADMSG;
        if (opening_error)
            continue;
        error = visit(context, earlier, view);
        error = error == -ESTALE ? 0 : error ? view_explain(view, error, "", task->problem) : 0;
        view_close(earlier);
        earlier = view;
    }
    json_object_set_new(task->result, "skipped", json_integer(skipped));
    error = earlier ? error : opening_error;
    view_close(earlier);
    return error;
}

struct name_match {
    uint64_t first, last; /* generations; `last` is 0 while it is there */
    uint64_t size;
    uint32_t mode;
};

struct name_finding {
    const struct task *task;
    GPatternSpec *pattern;
    bool whole_path;
    GTree *matches; /* by path */
    const struct snapshot_view *view;
    uint64_t latest, offered;
    uint64_t unreadable; /* in the worst snapshot */
};

static char *fold(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree char *folded = g_utf8_casefold(valid, -1);
    return g_utf8_normalize(folded, -1, G_NORMALIZE_NFC);
}

static bool is_sought(const struct name_finding *finding, const char *path)
{
    g_autofree char *folded = fold(finding->whole_path ? path : path_name(path));
    return g_pattern_spec_match_string(finding->pattern, folded);
}

static void note_presence(struct name_finding *finding, const char *path, uint32_t mode,
                          uint64_t size)
{
    struct name_match *match = g_tree_lookup(finding->matches, path);
    if (!match) {
        match = g_new(struct name_match, 1);
        match->first = finding->view->generation;
        g_tree_insert(finding->matches, g_strdup(path), match);
    }
    *match = (struct name_match){match->first, 0, S_ISDIR(mode) ? 0 : MIN(size, INT64_MAX), mode};
}

static int note_walked(void *context, uint64_t folder, const char *path,
                       const struct tree_entry *entry)
{
    struct name_finding *finding = context;
    struct file_tree *tree = finding->view->tree;
    struct file_status status;
    hint_put(parent_hints(), entry->id, folder);
    if (is_sought(finding, path) &&
        tree->calls->stat(tree, (struct file_ref){.id = entry->id, .path = path}, &status) == 0)
        note_presence(finding, path, status.mode, status.size);
    return 0;
}

static void note_changes(struct name_finding *finding, const GArray *list, uint64_t earlier)
{
    const struct file_change *changes = (const struct file_change *)list->data;
    for (size_t i = 0; i < list->len; i++) {
        struct name_match *match =
            changes[i].old ? g_tree_lookup(finding->matches, changes[i].old->path) : NULL;
        if (match)
            match->last = earlier;
    }
    for (size_t i = 0; i < list->len; i++)
        if (changes[i].new != NULL && is_sought(finding, changes[i].new->path))
            note_presence(finding, changes[i].new->path, changes[i].new->mode,
                          changes[i].new->size);
}

static int find_in(void *context, const struct snapshot_view *earlier,
                   const struct snapshot_view *view)
{
    struct name_finding *finding = context;
    finding->view = view;
    finding->latest = view->generation;
    if (!earlier) {
        struct file_walk walk = {.visit = note_walked, .context = finding};
        const int error = tree_walk(view->tree, tree_root(view->tree), &walk);
        finding->unreadable = walk.unreadable;
        return error;
    }

    struct file_changes changes = {0};
    struct scope scope;
    int error = view_scope(earlier, view, false, &scope);
    if (!error)
        error = changes_find(earlier->tree, view->tree, &scope, &changes);
    if (!error)
        note_changes(finding, changes.list, earlier->generation);
    finding->unreadable = MAX(finding->unreadable, changes.unreadable);
    changes_clear(&changes);
    scope_clear(&scope);
    return error;
}

static gboolean emit_match(void *path, void *value, void *context)
{
    const struct name_match *match = value;
    struct name_finding *finding = context;
    const uint64_t last = match->last ? match->last : finding->latest;
    if (!is_on_page(finding->task, finding->offered++))
        return false;
    parent_emit(json_pack("{s:o, s:s, s:I, s:I, s:I, s:b}", "path", wire_name(path), "type",
                          type_name(match->mode), "size", (json_int_t)match->size, "first",
                          (json_int_t)match->first, "last", (json_int_t)last, "present",
                          !match->last));
    return false;
}

static int by_text(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

int run_find(struct task *task)
{
    AUTO_FREE char *typed = wire_member(task->arguments, "pattern");
    g_autofree char *folded = fold(typed + (typed[0] == '/'));
    g_autofree char *glob =
        strpbrk(folded, "*?") ? g_strdup(folded) : g_strconcat("*", folded, "*", NULL);
    g_autoptr(GPatternSpec) pattern = g_pattern_spec_new(glob);
    g_autoptr(GTree) matches = g_tree_new_full(by_text, NULL, g_free, g_free);
    struct name_finding finding = {
        .task = task, .pattern = pattern, .whole_path = strchr(typed, '/'), .matches = matches};
    const int error = visit_views(task, find_in, &finding);
    if (!error)
        g_tree_foreach(matches, emit_match, &finding);
    json_object_set_new(task->result, "unreadable", json_integer((json_int_t)finding.unreadable));
    return error;
}

struct file_history {
    const char *path;
    GArray *steps;
    json_t *version; /* the latest, while it lasts */
    struct file_status status;
    uint64_t sum;
    uint64_t unsettled_until_ms;
    struct condition good;
    bool has_good;
};

/* Tells a new version from a new owner or mode. A large file goes by its times instead. */
static uint64_t sum_contents(struct file_tree *tree, struct file_ref file,
                             const struct file_status *status)
{
    static uint8_t buffer[256 << 10];
    uLong sum = 0;
    ssize_t got;
    if (status->size > SUMMED_BYTES_MAX)
        return (uint64_t)status->changed.tv_sec << 30 ^ (uint64_t)status->changed.tv_nsec;
    for (uint64_t at = 0; (got = tree->calls->read(tree, file, buffer, sizeof buffer, at)) > 0;
         at += (uint64_t)got)
        sum = crc32_z(sum, buffer, (size_t)got);
    return sum;
}

static void end_version(struct file_history *lineage)
{
    if (lineage->version)
        parent_emit(g_steal_pointer(&lineage->version));
}

static void begin_version(struct file_history *lineage, const struct snapshot_view *view,
                          struct file_ref file, const struct file_status *status)
{
    struct condition condition = {.kind = CONDITION_VALID};
    uint64_t spent;
    if (S_ISREG(status->mode))
        examine_in_tree(NULL, view->tree, file, status->size, EFFORT, &condition, &spent);
    const enum harm harm = lineage->has_good ? harm_between(lineage->good, condition) : HARM_NONE;
    const bool broken =
        condition.kind == CONDITION_BROKEN || condition.kind == CONDITION_UNFINISHED;
    const char *state = harm || broken                           ? "damaged"
                        : condition.kind == CONDITION_VALID      ? "good"
                        : condition.kind == CONDITION_UNREADABLE ? "unreadable"
                                                                 : "unchecked";
    if (!harm) {
        lineage->good = condition;
        lineage->has_good = true;
    }
    end_version(lineage);
    lineage->version = describe_status(status);
    json_object_update_new(lineage->version, json_pack("{s:s, s:I}", "state", state, "first",
                                                       (json_int_t)view->generation));
}

static int trace_in(void *context, const struct snapshot_view *earlier,
                    const struct snapshot_view *view)
{
    struct file_history *lineage = context;
    g_autofree char *path = NULL;
    struct file_status status;
    (void)earlier;
    const int error = tree_lookup_again(view->tree, lineage->path, lineage->steps, &path, &status);
    if (error) {
        end_version(lineage);
        return tree_error_is_local(error) ? 0 : error;
    }

    const struct file_ref file = {.id = status.id, .path = path};
    const bool changed = !lineage->version || status.id != lineage->status.id ||
                         status_differs(&lineage->status, &status);
    if (changed)
        lineage->unsettled_until_ms = view->time_ms + SETTLING_MS;
    /* Its contents can reach the volume later than its inode. */
    if (lineage->unsettled_until_ms) {
        if (view->time_ms > lineage->unsettled_until_ms)
            lineage->unsettled_until_ms = 0;
        const uint64_t sum = S_ISDIR(status.mode) ? 0 : sum_contents(view->tree, file, &status);
        if (!lineage->version || sum != lineage->sum || status.size != lineage->status.size)
            begin_version(lineage, view, file, &status);
        lineage->sum = sum;
        lineage->status = status;
    }
    json_object_set_new(lineage->version, "last", json_integer((json_int_t)view->generation));
    return 0;
}

int run_history(struct task *task)
{
    AUTO_FREE char *path = wire_member(task->arguments, "path");
    g_autoptr(GArray) steps = path_steps_new();
    struct file_history lineage = {.path = path, .steps = steps};
    const int error = visit_views(task, trace_in, &lineage);
    end_version(&lineage);
    return error;
}
