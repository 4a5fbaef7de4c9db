/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The files of one filesystem at one moment, whoever reads them. What a reader gives may be hostile
 * or corrupt: folders can loop, and names can hold any byte but NUL.
 *
 * Calls return 0 or a negative errno: -ENOENT for what is not there, -EUCLEAN for what is corrupt,
 * -ENOTSUP for what the reader cannot decode, and otherwise what the disk said. A visitor returns 0
 * to go on; anything else ends the call, which returns it. Visitors may call the tree again.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_FILE_TREE_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_FILE_TREE_H

#include "common/units.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* How much later than its inode a file's contents may reach the disk. Linux takes about 35 s. */
#define SETTLING_MS MINUTE_MS

/* A reader of a disk goes by `id` alone, and that of a mounted directory by `path` alone. */
struct file_ref {
    uint64_t id;        /* the number of its inode or MFT record */
    const char *path;   /* from the root, which is "" */
    const char *stream; /* one of NTFS's named streams; NULL for the file's own contents */
};

struct file_status {
    uint64_t id;
    uint32_t generation; /* differs between files that had the same id */
    uint32_t mode, uid, gid;
    uint32_t links; /* its names, without DOS's short ones */
    uint32_t device;
    uint64_t size, allocated;
    struct timespec modified, accessed, changed;
};

struct byte_range {
    uint64_t offset, length;
};

typedef int entry_visitor(void *context, const char *name, uint64_t id, bool is_folder);
typedef int attribute_visitor(void *context, const char *name, const void *value, size_t length);
typedef int stream_visitor(void *context, const char *name, uint64_t size);
typedef int id_visitor(void *context, uint64_t id);

struct file_tree;

struct tree_calls {
    /* In any order, without "." and ".." or the filesystem's own files. */
    int (*list)(struct file_tree *tree, struct file_ref folder, entry_visitor *visit,
                void *context);
    /* -ENOENT also for an id that is free, or is the filesystem's own. */
    int (*stat)(struct file_tree *tree, struct file_ref file, struct file_status *status);
    /* Short only at the end. A symbolic link reads as its target. */
    ssize_t (*read)(struct file_tree *tree, struct file_ref file, void *buffer, size_t length,
                    uint64_t offset);
    /* The first stretch at or after `offset` that is no hole; of length 0 if there is none. */
    int (*next_data)(struct file_tree *tree, struct file_ref file, uint64_t offset,
                     struct byte_range *data);
    /* Extended attributes and ACLs, named and encoded as getxattr gives them on a mount. */
    int (*attributes)(struct file_tree *tree, struct file_ref file, attribute_visitor *visit,
                      void *context);
    void (*close)(struct file_tree *tree);

    /* Each of the rest may be NULL. */
    int (*streams)(struct file_tree *tree, struct file_ref file, stream_visitor *visit,
                   void *context);
    /*
     * Visits at least every id whose record differs from that in `old`, given the ascending ranges
     * in which the two disks differ. -ENOTSUP if they are not one filesystem in one layout.
     */
    int (*touched)(struct file_tree *tree, struct file_tree *old, const struct byte_range *ranges,
                   size_t count, id_visitor *visit, void *context);
    /* The folders that hold it. -ENOTSUP where its record does not say. */
    int (*parents)(struct file_tree *tree, uint64_t id, id_visitor *visit, void *context);
};

struct file_tree {
    const struct tree_calls *calls;
    const char *kind; /* "ext4", "NTFS" */
    bool ignores_case;
    /* Its log is not replayed, so a folder can change a snapshot before or after its record. */
    bool may_be_torn;
    uint64_t root;
    uint64_t population; /* files and folders, roughly */
};

#endif
