/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/mounted_tree.h"

#include "admin/cli/command.h"
#include "common/bytes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct mounted_tree {
    struct file_tree tree;
    int root;
    uint64_t failures;
};

int mounted_root(const struct file_tree *tree)
{
    return ((const struct mounted_tree *)tree)->root;
}

uint64_t mounted_failures(const struct file_tree *tree)
{
    return ((const struct mounted_tree *)tree)->failures;
}

static int counted(struct file_tree *tree, int result)
{
    ((struct mounted_tree *)tree)->failures +=
        result == -EIO || result == -EUCLEAN || result == -EBADMSG;
    return result;
}

int mounted_find(struct file_tree *tree, const char *path)
{
    return counted(tree, inode_find(mounted_root(tree), path));
}

int mounted_open_file(struct file_tree *tree, const char *path)
{
    AUTO_CLOSE const int inode = mounted_find(tree, path);
    return inode < 0 ? inode : counted(tree, inode_open(inode, O_RDONLY));
}

static bool is_folder(DIR *folder, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static int visit_entries(struct file_tree *tree, DIR *folder, entry_visitor *visit, void *context)
{
    int result = 0;
    while (!result) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return counted(tree, -errno);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = visit(context, entry->d_name, entry->d_ino, is_folder(folder, entry));
    }
    return result;
}

static int list(struct file_tree *tree, struct file_ref folder, entry_visitor *visit, void *context)
{
    if (interrupted())
        return -EINTR;
    const int opened = mounted_open_file(tree, folder.path);
    if (opened < 0)
        return opened;
    DIR *entries = fdopendir(opened);
    if (!entries) {
        const int error = -errno;
        close(opened);
        return error;
    }
    const int result = visit_entries(tree, entries, visit, context);
    closedir(entries);
    return result;
}

static int status_of(struct file_tree *tree, struct file_ref file, struct file_status *status)
{
    return counted(tree, inode_status_at(mounted_root(tree), file.path, status));
}

static ssize_t read_target(int inode, void *buffer, size_t length, uint64_t offset)
{
    char target[PATH_MAX];
    const ssize_t size = readlinkat(inode, "", target, sizeof target);
    if (size < 0)
        return errno == ENOENT ? -ENOTSUP : -errno; /* it is no link */
    length = min_u64(length, excess((uint64_t)size, offset));
    memcpy(buffer, target + min_u64(offset, (uint64_t)size), length);
    return (ssize_t)length;
}

static ssize_t read_at(struct file_tree *tree, struct file_ref file, void *buffer, size_t length,
                       uint64_t offset)
{
    AUTO_CLOSE const int inode = mounted_find(tree, file.path);
    if (inode < 0)
        return inode;
    AUTO_CLOSE const int opened = inode_open(inode, O_RDONLY);
    const ssize_t got = opened == -ENOTSUP ? read_target(inode, buffer, length, offset)
                        : opened < 0       ? opened
                                           : read_fully(opened, buffer, length, offset);
    return got < 0 ? counted(tree, (int)got) : got;
}

static int next_data(struct file_tree *tree, struct file_ref file, uint64_t offset,
                     struct byte_range *data)
{
    AUTO_CLOSE const int opened = mounted_open_file(tree, file.path);
    return opened < 0 ? opened : counted(tree, find_data(opened, offset, data));
}

static int attributes(struct file_tree *tree, struct file_ref file, attribute_visitor *visit,
                      void *context)
{
    AUTO_CLOSE const int inode = mounted_find(tree, file.path);
    return inode < 0 ? inode : inode_attributes(inode, visit, context);
}

static void close_tree(struct file_tree *tree)
{
    close(mounted_root(tree));
    g_free(tree);
}

static const struct tree_calls calls = {.list = list,
                                        .stat = status_of,
                                        .read = read_at,
                                        .next_data = next_data,
                                        .attributes = attributes,
                                        .close = close_tree};

int mounted_tree_open(const char *directory, struct file_tree **tree)
{
    struct stat status;
    struct statvfs usage;
    const int root = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || fstat(root, &status) || fstatvfs(root, &usage)) {
        const int error = -errno;
        descriptor_close(&root);
        return error;
    }
    struct mounted_tree *mounted = g_new(struct mounted_tree, 1);
    *mounted = (struct mounted_tree){.tree = {.calls = &calls,
                                              .kind = "mounted",
                                              .root = status.st_ino,
                                              .population = excess(usage.f_files, usage.f_ffree)},
                                     .root = root};
    *tree = &mounted->tree;
    return 0;
}
