/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/fuzz/made_up_tree.h"

#include <errno.h>
#include <glib.h>
#include <sys/stat.h>

#define CHOICE(table, number) ((table)[(number) % G_N_ELEMENTS(table)])
#define TEN(text) text text text text text text text text text text

/* An id has its node in the lowest byte, and above that its place in the node's crowd or chain. */
#define IN_CROWD ((uint64_t)1 << 8)
#define IN_CHAIN ((uint64_t)1 << 16)

enum call {
    LIST,
    STAT,
    READ,
    NEXT_DATA,
    ATTRIBUTES,
    STREAMS,
    PARENTS,
    TOUCHED
};

static const char *const stems[] = {"a",
                                    "b",
                                    "c",
                                    "d",
                                    "report",
                                    "Report",
                                    "~$report",
                                    "desktop.ini",
                                    "",
                                    ".",
                                    "..",
                                    "/",
                                    "../x",
                                    "\xff\xfe",
                                    "\033[2J\n",
                                    "e\xcc\x81",
                                    "\xc3\xa9",
                                    "a:b",
                                    "-.-.-.",
                                    ".redoubt-restore",
                                    TEN(TEN("\xe6\x97\xa5.n"))};
static const char *const extensions[] = {"",     ".docx", ".docx.locked", ".locked", ".txt",
                                         ".tmp", ".",     ".\xc3",        ".docx.1", ".[a@b].x"};
static const uint32_t types[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFSOCK, S_IFBLK, 0, S_IFMT};
static const uint64_t sizes[] = {5000, 0, 1, 512, 300000, (uint64_t)1 << 30, INT64_MAX, UINT64_MAX};
static const int errors[] = {-EUCLEAN, -ENOENT, -ENOTSUP, -EIO, -ENOTDIR, -ESTALE};
static const time_t times[] = {0, 1, 2, 3, 4, 5, -1, INT64_MAX, INT64_MIN};

static struct made_up_tree *made_of(struct file_tree *tree)
{
    return (struct made_up_tree *)tree;
}

static const struct made_up_node *node_of(struct file_tree *tree, uint64_t id)
{
    return &made_of(tree)->nodes[id % MADE_UP_NODES];
}

static int failure(struct file_tree *tree, uint64_t id, enum call call)
{
    const struct made_up_node *node = node_of(tree, id);

    return node->failing >> call & 1 ? CHOICE(errors, node->error) : 0;
}

static uint32_t type_of(struct file_tree *tree, uint64_t id)
{
    return id >= IN_CHAIN   ? S_IFDIR
           : id >= IN_CROWD ? S_IFREG
                            : CHOICE(types, node_of(tree, id)->type);
}

static int list_links(struct file_tree *tree, uint64_t id, entry_visitor *visit, void *context)
{
    int result = 0;

    for (size_t i = 0; !result && i < MADE_UP_LINKS; i++) {
        const struct made_up_link *link = &made_of(tree)->links[i];
        const uint64_t target = link->node % MADE_UP_NODES;

        if (!link->folder || link->folder % MADE_UP_NODES != id)
            continue;
        g_autofree char *name =
            g_strconcat(CHOICE(stems, link->stem), CHOICE(extensions, link->extension), NULL);
        result = visit(context, name, target, (type_of(tree, target) == S_IFDIR) != link->lies % 2);
    }
    return result;
}

static int list(struct file_tree *tree, struct file_ref folder, entry_visitor *visit, void *context)
{
    const struct made_up_node *node = node_of(tree, folder.id);
    int result = list_links(tree, folder.id, visit, context);

    for (unsigned i = 1; !result && folder.id < IN_CROWD && i <= node->crowd; i++) {
        g_autofree char *name =
            g_strdup_printf("%u%s", i, CHOICE(extensions, node->crowd_extension));
        result = visit(context, name, folder.id + i * IN_CROWD, false);
    }
    if (!result && folder.id / IN_CHAIN < (uint64_t)16 * node->depth)
        result = visit(context, made_of(tree)->chain_name, folder.id + IN_CHAIN, true);
    return result ? result : failure(tree, folder.id, LIST);
}

static int stat_file(struct file_tree *tree, struct file_ref file, struct file_status *status)
{
    const struct made_up_node *node = node_of(tree, file.id);

    *status = (struct file_status){
        .id = file.id + node->alias,
        .generation = node->generation + (node->restless ? ++made_of(tree)->asked : 0),
        .mode = type_of(tree, file.id) | 0644,
        .links = node->links,
        .size = CHOICE(sizes, node->size),
        .modified.tv_sec = CHOICE(times, node->modified),
        .changed.tv_sec = CHOICE(times, node->changed),
    };
    return failure(tree, file.id, STAT);
}

static ssize_t read_file(struct file_tree *tree, struct file_ref file, void *buffer, size_t length,
                         uint64_t offset)
{
    const uint64_t size = CHOICE(sizes, node_of(tree, file.id)->size);
    const int error = failure(tree, file.id, READ);

    length = MIN(length, size - MIN(size, offset));
    memset(buffer, 'x', length);
    return error ? error : (ssize_t)length;
}

/* Whatever the offset, so that it can also lie behind. */
static int next_data(struct file_tree *tree, struct file_ref file, uint64_t offset,
                     struct byte_range *data)
{
    static const struct byte_range ranges[] = {
        {0, 5000}, {0, 0}, {0, 1}, {4096, 512}, {299999, 4096}, {UINT64_MAX, UINT64_MAX}};

    (void)offset;
    *data = CHOICE(ranges, node_of(tree, file.id)->data);
    return failure(tree, file.id, NEXT_DATA);
}

/* The links serve as any bytes. */
static int attributes(struct file_tree *tree, struct file_ref file, attribute_visitor *visit,
                      void *context)
{
    static const char *const names[] = {"system.posix_acl_access", "system.posix_acl_default",
                                        "user.\xff=\n", ""};
    const uint8_t extras = node_of(tree, file.id)->extras;
    const int result =
        extras ? visit(context, CHOICE(names, extras), made_of(tree)->links, extras / 4) : 0;

    return result ? result : failure(tree, file.id, ATTRIBUTES);
}

static int streams(struct file_tree *tree, struct file_ref file, stream_visitor *visit,
                   void *context)
{
    const uint8_t extras = node_of(tree, file.id)->extras;
    const int result = extras >= 128 ? visit(context, CHOICE(stems, extras), extras % 4) : 0;

    return result ? result : failure(tree, file.id, STREAMS);
}

static int touched(struct file_tree *tree, struct file_tree *old, const struct byte_range *ranges,
                   size_t count, id_visitor *visit, void *context)
{
    int result = failure(tree, tree->root, TOUCHED);

    (void)ranges, (void)count;
    for (uint64_t id = 0; !result && id < MADE_UP_NODES; id++) {
        if (memcmp(node_of(tree, id), node_of(old, id), sizeof(struct made_up_node)) == 0)
            continue;
        for (unsigned i = 0; !result && i <= node_of(tree, id)->crowd; i++)
            result = visit(context, id + i * IN_CROWD);
    }
    return result;
}

static int parents(struct file_tree *tree, uint64_t id, id_visitor *visit, void *context)
{
    const uint8_t parent = node_of(tree, id)->parent;
    const int error = failure(tree, id, PARENTS);

    return error ? error : parent ? visit(context, parent % MADE_UP_NODES) : -ENOTSUP;
}

void made_up_tree_start(struct made_up_tree *made)
{
    static const struct tree_calls calls = {.list = list,
                                            .stat = stat_file,
                                            .read = read_file,
                                            .next_data = next_data,
                                            .attributes = attributes,
                                            .streams = streams,
                                            .touched = touched,
                                            .parents = parents};

    *made = (struct made_up_tree){.tree = {.calls = &calls,
                                           .kind = "made up",
                                           .ignores_case = true,
                                           .root = 1,
                                           .population = 100},
                                  .nodes[1].type = 1,
                                  .chain_name = TEN(TEN("dd"))};
}

struct condition made_up_condition(struct file_tree *tree, uint64_t id)
{
    const struct made_up_node *node = node_of(tree, id);

    return (struct condition){.kind = node->condition % (CONDITION_UNREADABLE + 1),
                              .format = node->condition / 64,
                              .is_text = node->noise % 3,
                              .start = node->noise / 3 % 3,
                              .noise_percent = node->noise % 101,
                              .dense_percent = node->noise % 101,
                              .text_percent = 100 - node->noise % 101,
                              .size_rank = node->size,
                              .depth = CONDITION_DEPTH_WHOLE};
}
