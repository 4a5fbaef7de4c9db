/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The helper above its readers. The input edits a tree and takes snapshots of it, which go through
 * the scope and the ledger. The last one also goes into a tar.
 */
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/helper/tar.h"
#include "snapshotter/files/trees/scope.h"
#include "snapshotter/files/trees/suspicion.h"
#include "tests/fuzz/made_up_tree.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>

#define ORDER_BYTES 4
#define STEPS_MAX 8
#define MEMBERS_MAX 40
#define MEMBER_BYTES_MAX ((uint64_t)1 << 30)
#define TREES (LEDGER_TREES_KEPT + 1)

enum order {
    SET_NODE,
    SET_LINK,
    TAKE_STEP,
    ORDERS
};

struct story {
    struct made_up_tree present;
    struct made_up_tree *trees[TREES]; /* the latest first; an older one is freed */
    struct ledger *ledger;
    uint64_t label, time_ms;
    const char *last_path;
};

static GByteArray *output;

/* These three stand in for the helper's parent. */
void parent_output(const void *bytes, size_t length, uint64_t hole)
{
    g_assert_true(hole == 0);
    g_byte_array_append(output, bytes, (guint)length);
}

void parent_emit(json_t *item)
{
    g_assert_true(item);
    json_decref(item);
}

json_t *wire_name(const char *name)
{
    return json_integer((json_int_t)strlen(name));
}

static void check_stays_inside(const char *path)
{
    g_assert_true(*path && *path != '/' && strcmp(path, "..") != 0);
    g_assert_true(!g_str_has_prefix(path, "../") && !g_str_has_suffix(path, "/..") &&
                  !strstr(path, "/../"));
}

static int examine(void *context, struct file_tree *tree, struct file_ref file, uint64_t size,
                   uint64_t effort, struct condition *condition, uint64_t *spent)
{
    (void)context;
    check_stays_inside(file.path);
    *condition = made_up_condition(tree, file.id);
    *spent = MIN(size, effort);
    return 0;
}

static int check_damaged(void *context, const struct damaged_file *file)
{
    struct story *story = context;

    check_stays_inside(file->path);
    g_assert_true(strcmp(story->last_path, file->path) <= 0);
    story->last_path = file->path;
    if (file->remains)
        check_stays_inside(file->remains);
    if (file->kind == DAMAGE_LEFTOVER)
        return 0;
    check_stays_inside(file->good_path);
    g_assert_true(0 < file->last_good && file->last_good < file->first_bad);
    g_assert_true(file->first_bad <= story->label);
    return 0;
}

static void check_ledger(struct story *story, bool at_rest)
{
    for (enum deletions deletions = 0; deletions <= DELETIONS_ALL; deletions++) {
        struct ledger_summary summary;
        struct suspicion suspicion;

        story->last_path = "";
        ledger_weigh(story->ledger, deletions, at_rest, &suspicion);
        ledger_report(story->ledger, deletions, check_damaged, story, &summary);
        g_assert_true(suspicion.files <= summary.damaged && suspicion.onset <= story->label);
        g_assert_true(!suspicion.suspect || suspicion.files);
    }
}

/* Time can also stand still, or go back. */
static int take_step(struct story *story, uint8_t pause, uint8_t manner)
{
    static const int64_t pauses_ms[] = {5000, 0, 30000, 120000, 7200000, 700000000, -5000};
    static struct hint hints[HINTS_BYTES / sizeof(struct hint)];
    struct made_up_tree **trees = story->trees;
    struct scope scope = {0};
    int error = 0;

    g_free(trees[TREES - 1]);
    for (size_t i = TREES - 1; i > 0; i--)
        trees[i] = trees[i - 1];
    trees[0] = g_memdup2(&story->present, sizeof story->present);
    trees[0]->tree.may_be_torn = manner & 32;
    story->time_ms += (uint64_t)pauses_ms[pause % G_N_ELEMENTS(pauses_ms)];
    if (manner & 1)
        error = trees[1] ? scope_find(&trees[1]->tree, &trees[0]->tree, NULL, 0, hints, &scope)
                         : scope_prepare(&trees[0]->tree, hints);
    if (!error)
        error = ledger_advance(story->ledger, &(struct ledger_step){&trees[0]->tree, ++story->label,
                                                                    story->time_ms, &scope,
                                                                    manner & 2, manner & 4});
    scope_clear(&scope);
    if (!error && manner & 8)
        ledger_forget_old(story->ledger);
    if (!error)
        check_ledger(story, manner & 16);
    return error;
}

static int obey(struct story *story, const uint8_t order[ORDER_BYTES])
{
    struct made_up_node *node = &story->present.nodes[order[1] % MADE_UP_NODES];
    struct made_up_link *link = &story->present.links[order[1] % MADE_UP_LINKS];

    if (order[0] % ORDERS == TAKE_STEP)
        return take_step(story, order[1], order[2]);
    if (order[0] % ORDERS == SET_LINK)
        ((uint8_t *)link)[order[2] % sizeof *link] = order[3];
    else
        ((uint8_t *)node)[order[2] % sizeof *node] = order[3];
    return 0;
}

struct packing {
    struct tar *tar;
    struct file_tree *tree;
    unsigned members;
};

/* A hole takes time by its size, which only the parent's patience bounds. */
static int pack(void *context, uint64_t folder, const char *path, const struct tree_entry *entry)
{
    struct packing *packing = context;
    const struct file_ref file = {.id = entry->id, .path = path};
    struct file_status status;

    (void)folder;
    check_stays_inside(path);
    if (packing->members++ >= MEMBERS_MAX ||
        (packing->tree->calls->stat(packing->tree, file, &status) == 0 &&
         status.size > MEMBER_BYTES_MAX))
        return 0;
    return tar_add(packing->tar, packing->tree, file, path);
}

static void check_output(void)
{
    struct archive *archive = archive_read_new();
    struct archive_entry *entry;
    int result;

    archive_read_support_format_tar(archive);
    archive_read_open_memory(archive, output->data, output->len);
    while ((result = archive_read_next_header(archive, &entry)) == ARCHIVE_OK ||
           result == ARCHIVE_WARN)
        check_stays_inside(archive_entry_pathname(entry));
    g_assert_cmpint(result, ==, ARCHIVE_EOF);
    archive_read_free(archive);
}

static void check_tar(struct file_tree *tree)
{
    struct packing packing = {tar_begin(), tree, 0};

    output = g_byte_array_new();
    const int error =
        tree_walk(tree, tree_root(tree), &(struct file_walk){.visit = pack, .context = &packing});
    tar_end(packing.tar, !error);
    if (!error)
        check_output();
    g_byte_array_unref(output);
}

static void check_lookup(struct file_tree *tree)
{
    g_autofree char *found = NULL;
    struct file_status status;

    if (tree_lookup(tree, "a/./REPORT.docx//\xc3\xa9", &found, &status) == 0)
        check_stays_inside(found);
}

/* `chain_name` may be NULL. */
static void tell(const uint8_t *data, size_t size, const char *chain_name)
{
    struct story story = {.ledger = ledger_new((struct examiner){.examine = examine}),
                          .time_ms = 1000000};
    int error = 0;

    made_up_tree_start(&story.present);
    if (chain_name)
        story.present.chain_name = chain_name;
    for (size_t at = 0; !error && story.label < STEPS_MAX && at + ORDER_BYTES <= size;
         at += ORDER_BYTES)
        error = obey(&story, data + at);
    check_tar(&story.present.tree);
    check_lookup(&story.present.tree);
    ledger_free(story.ledger);
    for (size_t i = 0; i < TREES; i++)
        g_free(story.trees[i]);
}

/* The deepest recursion that a tree can cause. It is slow, so it runs once. */
__attribute__((constructor)) static void go_deep(void)
{
    static const uint8_t depths[] = {2000 / 16, UINT8_MAX, 0, UINT8_MAX};
    g_autoptr(GByteArray) orders = g_byte_array_new();

    for (size_t i = 0; i < sizeof depths; i++) {
        const uint8_t growth[ORDER_BYTES] = {SET_NODE, 1, offsetof(struct made_up_node, depth),
                                             depths[i]};

        g_byte_array_append(orders, growth, ORDER_BYTES);
        g_byte_array_append(orders, (const uint8_t[ORDER_BYTES]){TAKE_STEP}, ORDER_BYTES);
    }
    tell(orders->data, orders->len, "d");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tell(data, size, NULL);
    return 0;
}
