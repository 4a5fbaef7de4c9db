/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/copy.h"

#include "admin/cli/command.h"
#include "common/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PIECE_BYTES ((size_t)256 << 10)

typedef int piece_visitor(int other, const char *piece, size_t length, uint64_t offset);

/* All of an open file but its holes. */
static int visit_pieces(int file, piece_visitor *visit, int other)
{
    char piece[PIECE_BYTES];
    struct byte_range data = {0};
    int error = 0;
    while (!error) {
        if (!data.length && ((error = find_data(file, data.offset, &data)) || !data.length))
            break;
        const size_t length = min_u64(data.length, PIECE_BYTES);
        const ssize_t got = interrupted() ? -EINTR : read_fully(file, piece, length, data.offset);
        if (got != (ssize_t)length)
            return got < 0 ? (int)got : -EIO;
        error = visit(other, piece, length, data.offset);
        data = (struct byte_range){data.offset + length, data.length - length};
    }
    return error;
}

static int write_piece(int file, const char *piece, size_t length, uint64_t offset)
{
    for (size_t done = 0; done < length;) {
        const ssize_t written = pwrite(file, piece + done, length - done, (off_t)(offset + done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

static int copy_contents(int original, uint64_t size, int copy)
{
    AUTO_CLOSE const int from = inode_open(original, O_RDONLY);
    AUTO_CLOSE const int to = inode_open(copy, O_WRONLY);
    if (from < 0 || to < 0)
        return from < 0 ? from : to;
    /* The size comes first, or XFS would allocate beyond the end, and so into the holes. */
    return ftruncate(to, (off_t)size) ? -errno : visit_pieces(from, write_piece, to);
}

static int read_target(int link, char target[PATH_MAX])
{
    const ssize_t length = readlinkat(link, "", target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length < 0 ? -errno : 0;
}

static int create(int original, const struct file_status *status, int folder, const char *name)
{
    char target[PATH_MAX];
    if (S_ISDIR(status->mode))
        return mkdirat(folder, name, 0700) ? -errno : 0;
    if (!S_ISLNK(status->mode))
        return mknodat(folder, name, (status->mode & S_IFMT) | 0600, status->device) ? -errno : 0;
    const int error = read_target(original, target);
    return error ? error : symlinkat(target, folder, name) ? -errno : 0;
}

static int set_attribute(void *path, const char *name, const void *value, size_t length)
{
    return setxattr(path, name, value, length, 0) ? -errno : 0;
}

int copy_times(const struct file_status *original, int inode)
{
    const struct timespec times[] = {original->accessed, original->modified};
    return utimensat(AT_FDCWD, inode_path(inode).text, times, 0) ? -errno : 0;
}

/* The owner first, since a change of it drops capabilities and the set-id bits. */
static int copy_properties(int original, const struct file_status *status, int copy)
{
    struct inode_path path = inode_path(copy);
    if (fchownat(copy, "", status->uid, status->gid, AT_EMPTY_PATH))
        return -errno;
    const int error = inode_attributes(original, set_attribute, path.text);
    if (error)
        return error;
    if (!S_ISLNK(status->mode) && chmod(path.text, status->mode & ALLPERMS))
        return -errno;
    return copy_times(status, copy);
}

/* Some can be set only while the copy is empty. */
static int copy_flags(int original, int copy)
{
    struct inode_flags flags;
    const int error = inode_get_flags(original, &flags);
    flags.bits &= ~INODE_LOCKS;
    return error || (!flags.bits && !flags.project) ? error : inode_set_flags(copy, flags);
}

int copy_make(int original, int folder, const char *name)
{
    struct file_status status;
    int error = inode_status(original, &status);
    if (!error)
        error = create(original, &status, folder, name);
    if (error)
        return error;
    AUTO_CLOSE const int copy = inode_find(folder, name);
    error = copy < 0 ? copy : copy_flags(original, copy);
    if (!error && S_ISREG(status.mode))
        error = copy_contents(original, status.size, copy);
    if (!error)
        error = copy_properties(original, &status, copy);
    if (error)
        (void)unlinkat(folder, name, S_ISDIR(status.mode) ? AT_REMOVEDIR : 0);
    return error;
}

/* Visitors of this kind return 1 at a difference. */
static int compare_piece(int other, const char *piece, size_t length, uint64_t offset)
{
    char theirs[PIECE_BYTES];
    return read_fully(other, theirs, length, offset) != (ssize_t)length ||
           memcmp(piece, theirs, length) != 0;
}

static int compare_attribute(void *other, const char *name, const void *value, size_t length)
{
    char theirs[XATTR_SIZE_MAX];
    return getxattr(other, name, theirs, sizeof theirs) != (ssize_t)length ||
           memcmp(value, theirs, length) != 0;
}

static bool has_no_holes(int file, uint64_t size)
{
    struct byte_range data;
    return find_data(file, 0, &data) == 0 && data.length == size;
}

static bool contents_match(int original, int other, uint64_t size)
{
    AUTO_CLOSE const int a = inode_open(original, O_RDONLY);
    AUTO_CLOSE const int b = inode_open(other, O_RDONLY);
    return a >= 0 && b >= 0 && visit_pieces(a, compare_piece, b) == 0 &&
           (has_no_holes(a, size) || visit_pieces(b, compare_piece, a) == 0);
}

static bool targets_match(int original, int other)
{
    char a[PATH_MAX], b[PATH_MAX];
    return read_target(original, a) == 0 && read_target(other, b) == 0 && strcmp(a, b) == 0;
}

static bool flags_match(int original, int other)
{
    struct inode_flags a, b;
    return inode_get_flags(original, &a) == 0 && inode_get_flags(other, &b) == 0 &&
           a.bits == b.bits;
}

bool copy_matches(int original, int other)
{
    struct file_status a, b;
    if (inode_status(original, &a) || inode_status(other, &b) || a.mode != b.mode ||
        a.uid != b.uid || a.gid != b.gid || a.size != b.size || a.device != b.device ||
        a.modified.tv_sec != b.modified.tv_sec || a.modified.tv_nsec != b.modified.tv_nsec)
        return false;
    if (inode_attributes(original, compare_attribute, inode_path(other).text) ||
        inode_attributes(other, compare_attribute, inode_path(original).text) ||
        !flags_match(original, other))
        return false;
    if (S_ISLNK(a.mode))
        return targets_match(original, other);
    return !S_ISREG(a.mode) || contents_match(original, other, a.size);
}
