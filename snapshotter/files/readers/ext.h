/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of the reader of ext2, ext3 and ext4 share. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_READERS_EXT_H
#define REDOUBT_SNAPSHOTTER_FILES_READERS_EXT_H

#include <sys/types.h>

#include <ext2fs/ext2fs.h>

#include "snapshotter/files/readers/jbd2.h"

enum {
    EXT_MAX_DEPTH = 5, /* of a tree of extents, below the inode */
    EXT_INODE_DATA_BYTES = EXT2_N_BLOCKS * 4,
};

/* A block of a file's map, kept because the next lookup mostly needs it too. */
struct ext_node {
    uint64_t block;
    ext2_ino_t owner; /* 0 while there is none */
    uint8_t *bytes;
};

struct ext_tree {
    struct file_tree tree;
    struct disk *disk;
    struct jbd2 *journal; /* NULL if there is nothing to replay */
    ext2_filsys fs;
    uint32_t block_size;
    struct struct_io_channel channel;
    int disk_error; /* behind the library's last failure to read */
    struct ext_node nodes[EXT_MAX_DEPTH];

    /* Only while it is being opened. */
    const struct ext_tree *earlier;
    struct range_list changed;
};

struct ext_file {
    ext2_ino_t number;
    uint64_t size;
    struct ext2_inode_large inode;
};

/* Blocks of a file that follow each other on the disk, or a hole if `block` is 0. */
struct ext_run {
    uint64_t block, length;
};

static inline struct ext_tree *ext_of(struct file_tree *tree)
{
    return (struct ext_tree *)tree;
}

/* ext_io.c: the disk as it would be after a replay. */
int ext_read_bytes(struct ext_tree *ext, void *buffer, size_t length, uint64_t offset);
int ext_read_block(struct ext_tree *ext, uint64_t block, void *buffer);
errcode_t ext_open_library(struct ext_tree *ext);
/* The negative errno for what the library returned. */
int ext_error(struct ext_tree *ext, errcode_t code);

/* ext_inode.c */
bool ext_is_own(const struct ext_tree *ext, uint64_t id);
/* How many of a group's inodes were ever written. The rest of its table may hold anything. */
uint32_t ext_written_inodes(const struct ext_tree *ext, dgrp_t group);
int ext_load_inode(struct ext_tree *ext, ext2_ino_t number, struct ext_file *file);
/* The same, but only for a user's file that exists. */
int ext_find_file(struct ext_tree *ext, struct file_ref ref, struct ext_file *file);
int ext_stat(struct file_tree *tree, struct file_ref ref, struct file_status *status);

/* ext_map.c: the run, of at least one block, that starts at a file's block `index`. */
int ext_map(struct ext_tree *ext, const struct ext_file *file, uint64_t index, struct ext_run *run);

/* ext_data.c */
ssize_t ext_read(struct file_tree *tree, struct file_ref ref, void *buffer, size_t length,
                 uint64_t offset);
int ext_next_data(struct file_tree *tree, struct file_ref ref, uint64_t offset,
                  struct byte_range *data);

/* ext_folder.c */
int ext_list(struct file_tree *tree, struct file_ref ref, entry_visitor *visit, void *context);
int ext_parents(struct file_tree *tree, uint64_t id, id_visitor *visit, void *context);

/* ext_attributes.c */
int ext_attributes(struct file_tree *tree, struct file_ref ref, attribute_visitor *visit,
                   void *context);
/* Appends all that is stored in the inode: the place of its map, then an attribute's value. */
int ext_inline_data(struct ext_tree *ext, const struct ext_file *file, GByteArray *data);

/* ext_touched.c */
int ext_touched(struct file_tree *tree, struct file_tree *old, const struct byte_range *ranges,
                size_t count, id_visitor *visit, void *context);

#endif
