/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/helper/tar.h"

#include "common/bytes.h"
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/trees/file_walk.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>

#define BUFFER_BYTES ((size_t)256 << 10)

struct tar {
    struct archive *archive;
    GHashTable *linked; /* the first name of each file that has several */
    uint8_t buffer[BUFFER_BYTES];
};

/* One member, while it is written. */
struct tar_member {
    struct tar *tar;
    struct file_tree *tree;
    struct file_ref file;
    const char *name;
    struct archive_entry *entry;
};

static la_ssize_t write_out(struct archive *archive, void *context, const void *bytes,
                            size_t length)
{
    (void)archive, (void)context;
    parent_output(bytes, length, 0);
    return (la_ssize_t)length;
}

struct tar *tar_begin(void)
{
    struct tar *tar = g_new(struct tar, 1);
    tar->linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    tar->archive = archive_write_new();
    archive_write_set_format_pax(tar->archive);
    archive_write_set_format_option(tar->archive, "pax", "xattrheader", "SCHILY");
    archive_write_set_bytes_per_block(tar->archive, EXCHANGE_BYTES);
    archive_write_set_bytes_in_last_block(tar->archive, 512);
    archive_write_open(tar->archive, NULL, NULL, write_out, NULL);
    return tar;
}

void tar_end(struct tar *tar, bool whole)
{
    if (!whole)
        archive_write_fail(tar->archive);
    archive_write_free(tar->archive);
    g_hash_table_unref(tar->linked);
    g_free(tar);
}

static int acl_tag(uint16_t tag)
{
    switch (tag) {
    case ACL_USER_OBJ:
        return ARCHIVE_ENTRY_ACL_USER_OBJ;
    case ACL_USER:
        return ARCHIVE_ENTRY_ACL_USER;
    case ACL_GROUP_OBJ:
        return ARCHIVE_ENTRY_ACL_GROUP_OBJ;
    case ACL_GROUP:
        return ARCHIVE_ENTRY_ACL_GROUP;
    case ACL_MASK:
        return ARCHIVE_ENTRY_ACL_MASK;
    default:
        return ARCHIVE_ENTRY_ACL_OTHER;
    }
}

static void add_acl(struct archive_entry *entry, int type, const uint8_t *value, size_t length)
{
    const size_t step = sizeof(struct posix_acl_xattr_entry);
    for (size_t at = sizeof(struct posix_acl_xattr_header); at + step <= length; at += step)
        archive_entry_acl_add_entry(entry, type, get_le16(value + at + 2) & 7,
                                    acl_tag(get_le16(value + at)), (int)get_le32(value + at + 4),
                                    NULL);
}

static int add_attribute(void *entry, const char *name, const void *value, size_t length)
{
    if (strcmp(name, "system.posix_acl_access") == 0)
        add_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, value, length);
    else if (strcmp(name, "system.posix_acl_default") == 0)
        add_acl(entry, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, value, length);
    else
        archive_entry_xattr_add_entry(entry, name, value, length);
    return 0;
}

static struct archive_entry *new_entry(const char *name, const struct file_status *status)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, status->mode);
    archive_entry_set_uid(entry, status->uid);
    archive_entry_set_gid(entry, status->gid);
    archive_entry_set_rdev(entry, status->device);
    archive_entry_set_mtime(entry, status->modified.tv_sec, status->modified.tv_nsec);
    archive_entry_set_atime(entry, status->accessed.tv_sec, status->accessed.tv_nsec);
    archive_entry_set_size(entry,
                           S_ISREG(status->mode) ? (la_int64_t)MIN(status->size, INT64_MAX) : 0);
    return entry;
}

static int next_data(const struct tar_member *member, uint64_t offset, struct byte_range *data)
{
    const uint64_t size = (uint64_t)archive_entry_size(member->entry);
    *data = (struct byte_range){0};
    const int error = offset < size
                          ? member->tree->calls->next_data(member->tree, member->file, offset, data)
                          : 0;
    if (error || data->length == 0 || data->offset < offset || data->offset >= size)
        *data = (struct byte_range){size, 0};
    data->length = MIN(data->length, size - data->offset);
    return error;
}

static int map_holes(const struct tar_member *member)
{
    const uint64_t size = (uint64_t)archive_entry_size(member->entry);
    struct byte_range data = {0};
    int error = 0;
    for (uint64_t at = 0; !error && at < size; at = data.offset + data.length) {
        error = next_data(member, at, &data);
        archive_entry_sparse_add_entry(member->entry, (la_int64_t)data.offset,
                                       (la_int64_t)data.length);
    }
    return error;
}

/* libarchive wants to be handed the holes too, and drops them unread. */
static void pass_hole(struct tar *tar, uint64_t length)
{
    for (size_t part; length > 0; length -= part) {
        part = MIN(length, BUFFER_BYTES);
        if (archive_write_data(tar->archive, tar->buffer, part) < 0)
            return;
    }
}

static int copy_range(const struct tar_member *member, struct byte_range range)
{
    struct tar *tar = member->tar;
    while (range.length > 0) {
        const ssize_t got = member->tree->calls->read(
            member->tree, member->file, tar->buffer, MIN(range.length, BUFFER_BYTES), range.offset);
        if (got <= 0)
            return got ? (int)got : -EUCLEAN;
        archive_write_data(tar->archive, tar->buffer, (size_t)got);
        range.offset += (uint64_t)got;
        range.length -= (uint64_t)got;
    }
    return 0;
}

/* Frees the entry. */
static int write_member(const struct tar_member *member)
{
    const uint64_t size = (uint64_t)archive_entry_size(member->entry);
    struct byte_range data = {0};
    int error = map_holes(member);
    if (!error && archive_write_header(member->tar->archive, member->entry) < ARCHIVE_WARN)
        error = -ENOTSUP;
    for (uint64_t at = 0; !error && at < size; at = data.offset + data.length) {
        error = next_data(member, at, &data);
        pass_hole(member->tar, data.offset - at);
        if (!error)
            error = copy_range(member, data);
    }
    archive_entry_free(member->entry);
    return error;
}

/* As Windows names it, and as ntfs-3g takes it with streams_interface=windows. */
static int add_stream(void *context, const char *stream, uint64_t size)
{
    struct tar_member member = *(const struct tar_member *)context;
    g_autofree char *name = g_strconcat(member.name, ":", stream, NULL);
    struct file_status status;
    const int error = member.tree->calls->stat(member.tree, member.file, &status);
    if (error || strchr(stream, '/'))
        return error ? error : -EUCLEAN;
    status.mode = S_IFREG | (status.mode & DEFFILEMODE);
    status.size = size;
    member.file.stream = stream;
    member.entry = new_entry(name, &status);
    return write_member(&member);
}

static int set_link_target(const struct tar_member *member)
{
    char *target = (char *)member->tar->buffer;
    const ssize_t got =
        member->tree->calls->read(member->tree, member->file, target, TREE_PATH_MAX, 0);
    target[MAX(got, 0)] = '\0';
    archive_entry_copy_symlink(member->entry, target);
    return (int)MIN(got, 0);
}

/* Files of different snapshots are one only if nothing changed between them. */
static void link_to_first_name(const struct tar_member *member, const struct file_status *status)
{
    char *key = g_strdup_printf("%" G_GUINT64_FORMAT " %u %lld.%ld", status->id, status->generation,
                                (long long)status->changed.tv_sec, status->changed.tv_nsec);
    const char *first = g_hash_table_lookup(member->tar->linked, key);
    if (!first) {
        g_hash_table_insert(member->tar->linked, key, g_strdup(member->name));
        return;
    }
    archive_entry_copy_hardlink(member->entry, first);
    archive_entry_set_size(member->entry, 0);
    g_free(key);
}

static int add_member(struct tar_member *member)
{
    const struct tree_calls *calls = member->tree->calls;
    struct file_status status;
    int error = calls->stat(member->tree, member->file, &status);
    if (error || S_ISSOCK(status.mode))
        return error;
    member->entry = new_entry(member->name, &status);
    if (S_ISREG(status.mode) && status.links > 1)
        link_to_first_name(member, &status);
    const int lacking = calls->attributes(member->tree, member->file, add_attribute, member->entry);
    const int targetless = S_ISLNK(status.mode) ? set_link_target(member) : 0;
    error = write_member(member);
    if (!error && calls->streams)
        error = calls->streams(member->tree, member->file, add_stream, member);
    return error ? error : lacking ? lacking : targetless;
}

int tar_add(struct tar *tar, struct file_tree *tree, struct file_ref file, const char *name)
{
    const int error = add_member(&(struct tar_member){tar, tree, file, name, NULL});
    if (!tree_error_is_local(error))
        return error;
    parent_emit(json_pack("{s:o}", "incomplete", wire_name(file.path)));
    return 0;
}
