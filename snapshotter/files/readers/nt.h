/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts of the reader of NTFS share. Names that start with ntfs_ are libntfs-3g's. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_READERS_NT_H
#define REDOUBT_SNAPSHOTTER_FILES_READERS_NT_H

/* The library's headers count on these. */
#include <endian.h>
#include <glib.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/stat.h>
#include <time.h>

#include <ntfs-3g/volume.h>

#include <ntfs-3g/dir.h>

#include "snapshotter/files/readers/readers.h"

/* The file that was asked about last. Any call of the tree may replace it, and so any visitor. */
struct nt_file {
    ntfs_inode *inode;
    char *link;   /* its target, if it is one */
    bool is_stub; /* a filter of Windows keeps its contents elsewhere */
    ntfs_attr *data;
    char *stream; /* the name of `data` */
    size_t runs;  /* of `data`, once they are all mapped */
};

struct nt_tree {
    struct file_tree tree;
    struct disk *disk;
    ntfs_volume *volume;
    uint64_t serial;
    struct byte_range mirror; /* $MFTMirr */
    uint64_t mft_offset;
    int disk_error;  /* not yet reported */
    GHashTable *own; /* the ids under $Extend */
    struct nt_file file;
};

static inline struct nt_tree *nt_of(struct file_tree *tree)
{
    return (struct nt_tree *)tree;
}

/* nt_device.c */
int nt_mount(struct nt_tree *nt);
/* The negative errno for the library's last failure: the disk's if it had one, else corruption. */
int nt_failure(struct nt_tree *nt);

/* nt_record.c */
bool nt_is_own(const struct nt_tree *nt, uint64_t id);
/* As it is on the disk; zeros if there is none. `record` has the volume's size of records. */
int nt_read_record(struct nt_tree *nt, uint64_t id, MFT_RECORD *record);
/* Makes a user's file `nt->file`. */
int nt_select(struct nt_tree *nt, uint64_t id);
void nt_deselect(struct nt_tree *nt);
bool nt_is_folder(const struct nt_file *file);
/* Calls `take`, which must not call the tree, with each attribute of that type in `nt->file`. */
int nt_each_attribute(struct nt_tree *nt, ATTR_TYPES type,
                      int (*take)(void *context, const ATTR_RECORD *attribute), void *context);
/* From UTF-16 at any alignment, or NULL. The caller frees it with free. */
char *nt_decode(const void *text, size_t characters);

/* nt_link.c: sets `link` and `is_stub` of `nt->file`. */
int nt_find_link(struct nt_tree *nt);

/* nt_status.c */
int nt_stat(struct file_tree *tree, struct file_ref ref, struct file_status *status);
int nt_parents(struct file_tree *tree, uint64_t id, id_visitor *visit, void *context);
int nt_attributes(struct file_tree *tree, struct file_ref ref, attribute_visitor *visit,
                  void *context);

/* nt_data.c */
/* Makes one of the streams of `nt->file` its `data`. */
int nt_select_stream(struct nt_tree *nt, const char *name);
ssize_t nt_read(struct file_tree *tree, struct file_ref ref, void *buffer, size_t length,
                uint64_t offset);
int nt_next_data(struct file_tree *tree, struct file_ref ref, uint64_t offset,
                 struct byte_range *found);
int nt_streams(struct file_tree *tree, struct file_ref ref, stream_visitor *visit, void *context);

/* nt_folder.c */
int nt_list(struct file_tree *tree, struct file_ref ref, entry_visitor *visit, void *context);
/* Fills `nt->own`. */
int nt_find_own(struct nt_tree *nt);

/* nt_touched.c */
int nt_touched(struct file_tree *tree, struct file_tree *old, const struct byte_range *ranges,
               size_t count, id_visitor *visit, void *context);

#endif
