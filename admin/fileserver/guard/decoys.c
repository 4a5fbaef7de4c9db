/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/decoys.h"

#include "admin/fileserver/guard/fake_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <gcrypt.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define MARK "trusted.redoubt.decoy"
#define DECOY_BYTES_MAX (128 << 10)
#define PLANTING_ATTEMPTS 1000
#define DAY_SECONDS 86400
#define OPEN_SAFELY (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

/* Ransomware walks a directory from one end or the other, so the names sort first and last. */
static const char *const folders[] = {".", "00 Archive", ".", "zz Old records"};
static const char *const prefixes[] = {"00 ", "_", "Z ", "zz "};

int decoy_open_folder(const struct decoys *decoys, const struct decoy *decoy)
{
    int top = open(decoys->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (top < 0)
        return -errno;

    int folder = openat(top, decoy->folder, OPEN_SAFELY | O_DIRECTORY);
    int result = folder < 0 ? -errno : folder;

    close(top);
    return result;
}

static bool is_marked(int descriptor)
{
    return fgetxattr(descriptor, MARK, NULL, 0) >= 0;
}

static void digest_file(int file, uint8_t digest[32])
{
    static char contents[DECOY_BYTES_MAX];
    ssize_t length = pread(file, contents, sizeof(contents), 0);

    gcry_md_hash_buffer(GCRY_MD_SHA256, digest, contents, length > 0 ? (size_t)length : 0);
}

/* A decoy that someone has overwritten may hold their work, so the mark is of its first contents.
 */
static bool is_pristine(int file)
{
    uint8_t marked[32];
    uint8_t digest[32];

    if (fgetxattr(file, MARK, marked, sizeof(marked)) != sizeof(marked))
        return false;
    digest_file(file, digest);
    return memcmp(marked, digest, sizeof(marked)) == 0;
}

bool decoy_is_intact(const struct decoys *decoys, const struct decoy *decoy)
{
    int folder = decoy_open_folder(decoys, decoy);
    int file = folder < 0 ? -1 : openat(folder, decoy->name, OPEN_SAFELY);
    bool intact = file >= 0 && is_pristine(file);

    if (file >= 0)
        close(file);
    if (folder >= 0)
        close(folder);
    return intact;
}

static void add(struct decoys *decoys, const char *folder, const char *name)
{
    struct decoy *decoy = &decoys->list[decoys->count++];

    snprintf(decoy->folder, sizeof(decoy->folder), "%s", folder);
    snprintf(decoy->name, sizeof(decoy->name), "%s", name);
}

/* Takes `folder`. Only marked folders in the top directory are entered. */
static void search(struct decoys *decoys, int folder, const char *folder_name)
{
    DIR *listing = fdopendir(folder);
    const struct dirent *entry;

    if (!listing) {
        close(folder);
        return;
    }
    while (decoys->count < DECOYS_MAX && (entry = readdir(listing)) != NULL) {
        bool enter = entry->d_type == DT_DIR && entry->d_name[0] != '.' && *folder_name == '.';
        int file = enter || entry->d_type == DT_REG
                       ? openat(dirfd(listing), entry->d_name, OPEN_SAFELY)
                       : -1;

        if (file < 0)
            continue;
        if (enter && is_marked(file)) {
            search(decoys, file, entry->d_name);
            continue;
        }
        if (!enter && is_pristine(file))
            add(decoys, folder_name, entry->d_name);
        close(file);
    }
    closedir(listing);
}

int decoys_find(struct decoys *decoys, struct problem *problem)
{
    int top = open(decoys->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (top < 0)
        return problem_set(problem, -errno, "cannot open the directory %s: %s", decoys->directory,
                           error_text(-errno));
    gcry_check_version(NULL);
    decoys->count = 0;
    search(decoys, top, ".");
    return 0;
}

/* Whoever may write in the share must be able to write to a decoy, or it catches nobody. */
static int blend_in(int file, const struct stat *share, mode_t mode, const void *mark,
                    size_t length)
{
    time_t long_ago = time(NULL) - (time_t)(30 + arc4random_uniform(400)) * DAY_SECONDS -
                      arc4random_uniform(DAY_SECONDS);
    const struct timespec times[2] = {{long_ago, 0}, {long_ago, 0}};

    return fsetxattr(file, MARK, mark, length, 0) == 0 &&
                   fchown(file, share->st_uid, share->st_gid) == 0 && fchmod(file, mode) == 0 &&
                   futimens(file, times) == 0
               ? 0
               : -errno;
}

/* A real folder of the same name is left alone: its owner may delete it, and be banned for that. */
static int open_own_folder(int top, const struct stat *share, const char *name)
{
    bool made = *name != '.' && mkdirat(top, name, 0700) == 0;

    if (*name != '.' && !made && errno != EEXIST)
        return -errno;

    int folder = openat(top, name, OPEN_SAFELY | O_DIRECTORY);

    if (folder < 0)
        return -EEXIST;

    int error = made ? blend_in(folder, share, share->st_mode & 07777, "", 0) : 0;

    if (!error && (*name == '.' || is_marked(folder)))
        return folder;
    close(folder);
    if (made)
        unlinkat(top, name, AT_REMOVEDIR);
    return error ? error : -EEXIST;
}

static int write_decoy(int folder, const struct stat *share, const char *name, unsigned kind)
{
    uint8_t digest[32];
    int file = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return -errno;

    int error = fake_file_write(file, kind);

    digest_file(file, digest);
    if (!error)
        error = blend_in(file, share, share->st_mode & 0666, digest, sizeof(digest));
    if (!error && fsync(file) != 0)
        error = -errno;
    close(file);
    if (error)
        unlinkat(folder, name, 0);
    return error;
}

static int plant_one(struct decoys *decoys, int top, const struct stat *share, size_t turn)
{
    const char *folder_name = folders[turn % 4];
    unsigned kind = arc4random_uniform(FAKE_FILE_KINDS);
    char name[NAME_MAX + 1];
    int folder = open_own_folder(top, share, folder_name);

    if (folder < 0)
        return folder;
    fake_file_name(name, sizeof(name), *folder_name == '.' ? prefixes[(turn + turn / 4) % 4] : "",
                   kind);

    int error = write_decoy(folder, share, name, kind);

    if (!error)
        add(decoys, folder_name, name);
    close(folder);
    return error;
}

int decoys_plant(struct decoys *decoys, size_t wanted, struct problem *problem)
{
    struct stat share = {0};
    int top = open(decoys->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = top >= 0 && fstat(top, &share) == 0 ? 0 : -errno;

    for (size_t turn = decoys->count; !error && decoys->count < wanted && turn < PLANTING_ATTEMPTS;
         turn++) {
        error = plant_one(decoys, top, &share, turn);
        if (error == -EEXIST)
            error = 0;
    }
    if (top >= 0)
        close(top);
    return error ? problem_set(problem, error, "cannot plant a decoy in %s: %s", decoys->directory,
                               error_text(error))
                 : 0;
}

int decoys_remove(const struct decoys *decoys, struct problem *problem)
{
    for (const struct decoy *decoy = decoys->list; decoy < decoys->list + decoys->count; decoy++) {
        char folder_path[PATH_MAX + NAME_MAX];
        int folder = decoy_open_folder(decoys, decoy);
        int error = folder < 0 ? folder : unlinkat(folder, decoy->name, 0) == 0 ? 0 : -errno;

        if (folder >= 0)
            close(folder);
        if (error)
            return problem_set(problem, error, "cannot remove the decoy %s: %s", decoy->name,
                               error_text(error));
        snprintf(folder_path, sizeof(folder_path), "%s/%.*s", decoys->directory, NAME_MAX,
                 decoy->folder);
        if (*decoy->folder != '.')
            rmdir(folder_path);
    }
    return 0;
}
