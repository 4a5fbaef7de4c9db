/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/map_editor.h"

#include "common/bytes.h"

static unsigned lowest_open(const struct map_editor *editor)
{
    return MAP_HEIGHT + 1 - editor->open;
}

static struct bucket_ref ref_at(const struct map_editor *editor, unsigned level, uint64_t block)
{
    return level == MAP_HEIGHT
               ? editor->head->top
               : bucket_node_child(&editor->path[level + 1], bucket_node_entry(level + 1, block));
}

static void set_ref(struct map_editor *editor, unsigned level, uint64_t block,
                    const struct bucket_ref *ref)
{
    if (level == MAP_HEIGHT)
        editor->head->top = *ref;
    else
        bucket_node_set_child(&editor->path[level + 1], bucket_node_entry(level + 1, block), ref);
}

/* A block or node comes or, with a `sign` of -1, goes. */
static void count(struct map_editor *editor, struct pack_place place, size_t length, int sign)
{
    if (place.pack)
        shares_add(editor->shares, place.pack, sign * (int64_t)length, sign > 0);
    else
        editor->head->lost += (uint64_t)(int64_t)sign;
}

static void close_lowest(struct map_editor *editor)
{
    const unsigned level = lowest_open(editor);
    struct bucket_ref ref = {0};
    bucket_node_digest(&editor->path[level], level, ref.digest);
    if (!bucket_ref_is_empty(&ref)) {
        editor->nodes = editor->nodes ?: pack_draft_new(0, 0);
        ref.place = pack_draft_add(editor->nodes, level,
                                   editor->block - editor->block % map_part_blocks(level),
                                   editor->path[level].bytes, bucket_node_bytes(level));
        count(editor, ref.place, bucket_node_bytes(level), 1);
    }
    set_ref(editor, level, editor->block, &ref);
    editor->open--;
}

/* Leaves open only what also leads to `block`, and nothing below `level`. */
static void move_to(struct map_editor *editor, uint64_t block, unsigned level)
{
    while (editor->open && (lowest_open(editor) < level ||
                            block / map_part_blocks(lowest_open(editor)) !=
                                editor->block / map_part_blocks(lowest_open(editor))))
        close_lowest(editor);
    editor->block = block;
}

/* A part that the sender had lost counts as holes once it is changed, as on any replica. */
static int open_next(struct map_editor *editor)
{
    const unsigned level = lowest_open(editor) - 1;
    const struct bucket_ref ref = ref_at(editor, level, editor->block);
    struct bucket_node *node = &editor->path[level];
    int error = 0;
    if (!ref.place.pack)
        memset(node, 0, sizeof *node);
    else if (level == MAP_HEIGHT)
        error = bucket_map_read(editor->map, &ref, level, node, editor->problem);
    else
        error =
            bucket_map_step(editor->map, node + 1, level + 1, editor->block, node, editor->problem);
    if (error)
        return error;
    if (!bucket_ref_is_empty(&ref))
        count(editor, ref.place, bucket_node_bytes(level), -1);
    editor->open++;
    return 0;
}

static int open_down_to(struct map_editor *editor, uint64_t block, unsigned level)
{
    int error = 0;
    move_to(editor, block, level);
    while (!error && lowest_open(editor) > level)
        error = open_next(editor);
    return error;
}

static void set_block(struct map_editor *editor, uint64_t block, const struct seal *seal,
                      struct pack_place place)
{
    struct seal old;
    const unsigned entry = bucket_node_entry(0, block);
    const struct pack_place old_place = bucket_leaf_get(editor->path, entry, &old);
    if (!seal_is_hole(&old))
        count(editor, old_place, old.length, -1);
    if (!seal_is_hole(seal))
        count(editor, place, seal->length, 1);
    editor->head->blocks += (uint64_t)(int64_t)(seal_is_hole(&old) - seal_is_hole(seal));
    bucket_leaf_set(editor->path, entry, seal, place);
}

int editor_put_block(struct map_editor *editor, uint64_t block, const struct seal *seal,
                     struct pack_place place)
{
    const int error = open_down_to(editor, block, 0);
    if (!error)
        set_block(editor, block, seal, place);
    return error;
}

/* Every leaf there is read, since only it knows which packs its blocks are in. */
int editor_put_holes(struct map_editor *editor, uint64_t block, uint64_t count)
{
    for (const uint64_t end = block + count; block < end;) {
        move_to(editor, block, 0);
        const unsigned level = lowest_open(editor);
        if (level == 0) {
            set_block(editor, block++, &(struct seal){0}, (struct pack_place){0});
            continue;
        }
        const struct bucket_ref below = ref_at(editor, level - 1, block);
        const int error = bucket_ref_is_empty(&below) ? 0 : open_next(editor);
        if (error)
            return error;
        if (bucket_ref_is_empty(&below))
            block = (block | (map_part_blocks(level - 1) - 1)) + 1;
    }
    return 0;
}

int editor_put_lost(struct map_editor *editor, const struct map_part *part)
{
    struct bucket_ref ref = {0};
    memcpy(ref.digest, part->digest, HASH_BYTES);
    int error = open_down_to(editor, part->first_block, part->level + 1);
    if (error || hash_equal(ref_at(editor, part->level, part->first_block).digest, ref.digest))
        return error;
    error = editor_put_holes(editor, part->first_block, map_part_blocks(part->level))
                ?: open_down_to(editor, part->first_block, part->level + 1);
    if (error)
        return error;
    set_ref(editor, part->level, part->first_block, &ref);
    editor->head->lost++;
    return 0;
}

void editor_close(struct map_editor *editor)
{
    move_to(editor, editor->block, MAP_HEIGHT + 1);
}
