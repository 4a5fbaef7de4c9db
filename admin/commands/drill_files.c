/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/drill_files.h"

#include "admin/fileserver/guard/fake_files.h"
#include "common/bytes.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "store/api/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <libnbd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define EXPECTED "expected" /* every file as it was last saved */
#define GOOD_VERSIONS "good"
#define IMAGE "image"
#define IMAGE_READ_BACK "image.read-back"
#define FOLDER_FILES 25 /* so few that a folder never needs a second block */
#define SCRAMBLED_ONE_IN 4
#define SAVED_ONE_IN 10
#define DAY_SECONDS 86400
#define FILE_BYTES_MAX ((size_t)128 << 10)
#define CHUNK_BYTES ((size_t)1 << 20)

uint64_t office_volume_size(const struct office *office)
{
    return (16 + divide_up(office->files, 16)) * CHUNK_BYTES;
}

struct file_path {
    char text[48];
};

static unsigned count_folders(const struct office *office)
{
    return max_u64(1, divide_up(office->files, FOLDER_FILES));
}

/* The new files are numbered on from the others. */
static unsigned count_with_new(const struct office *office)
{
    return office->files + office->files / SAVED_ONE_IN;
}

static bool is_good_work(const struct office *office, unsigned number)
{
    return number >= office->files || number % SAVED_ONE_IN == 1;
}

static struct file_path path_of(const struct office *office, const char *top, unsigned number)
{
    struct file_path path;

    snprintf(path.text, sizeof(path.text), "%s/%u/%u", top,
             number / FOLDER_FILES % count_folders(office), number);
    return path;
}

static int system_error(struct problem *problem, const char *path)
{
    return problem_set(problem, -errno, "cannot use the drill's file %s: %s", path,
                       error_text(-errno));
}

static int run(const char *const *argv, const struct child_job *job, struct problem *problem)
{
    int status = child_run(argv, job, problem);

    return status > 0 ? -EIO : status;
}

static int nbd_error(struct problem *problem)
{
    return problem_set(problem, -EIO, "cannot use the drill's volume: %s", nbd_get_error());
}

static struct nbd_handle *connect_to(const struct office *office, struct problem *problem)
{
    struct nbd_handle *nbd = nbd_create();

    if (nbd && nbd_connect_unix(nbd, office->socket) == 0)
        return nbd;
    nbd_error(problem);
    nbd_close(nbd);
    return NULL;
}

static int disconnect(struct nbd_handle *nbd, int error, struct problem *problem)
{
    if (!error && (nbd_flush(nbd, 0) != 0 || nbd_shutdown(nbd, 0) != 0))
        error = nbd_error(problem);
    nbd_close(nbd);
    return error;
}

static int send_chunk(struct nbd_handle *nbd, int image, const uint8_t *present, uint64_t offset,
                      struct problem *problem)
{
    static uint8_t wanted[CHUNK_BYTES];

    if (pread(image, wanted, CHUNK_BYTES, (off_t)offset) != CHUNK_BYTES)
        return system_error(problem, IMAGE);
    for (size_t start = 0, end; start < CHUNK_BYTES; start = end + BLOCK_BYTES) {
        end = start;
        while (end < CHUNK_BYTES && memcmp(wanted + end, present + end, BLOCK_BYTES) != 0)
            end += BLOCK_BYTES;
        if (end > start && nbd_pwrite(nbd, wanted + start, end - start, offset + start, 0) != 0)
            return nbd_error(problem);
    }
    return 0;
}

/*
 * To the volume go only the blocks that differ. A snapshot may fall between any two. They go in
 * ascending order and no block changes its owner, so it never shows a name without its inode.
 */
static int copy_image(const struct office *office, bool to_volume, struct problem *problem)
{
    static uint8_t present[CHUNK_BYTES];
    const char *path = to_volume ? IMAGE : IMAGE_READ_BACK;
    int image = open(path, (to_volume ? O_RDONLY : O_WRONLY | O_CREAT) | O_CLOEXEC, 0600);

    if (image < 0)
        return system_error(problem, path);

    struct nbd_handle *nbd = connect_to(office, problem);
    int error = nbd ? 0 : -EIO;

    for (uint64_t at = 0; !error && at < office_volume_size(office); at += CHUNK_BYTES) {
        if (nbd_pread(nbd, present, CHUNK_BYTES, at, 0) != 0)
            error = nbd_error(problem);
        else if (to_volume)
            error = send_chunk(nbd, image, present, at, problem);
        else if (pwrite(image, present, CHUNK_BYTES, (off_t)at) != CHUNK_BYTES)
            error = system_error(problem, path);
    }
    close(image);
    return disconnect(nbd, error, problem);
}

/* Dated yesterday, so that any later write changes its time. */
static int make_file(const struct office *office, unsigned number, struct problem *problem)
{
    const struct file_path path = path_of(office, EXPECTED, number);
    const struct timespec yesterday = {.tv_sec = time(NULL) - DAY_SECONDS};
    int file = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = file < 0 || fake_file_write(file, number % FAKE_FILE_KINDS) != 0 ||
                        futimens(file, (struct timespec[]){yesterday, yesterday}) != 0
                    ? system_error(problem, path.text)
                    : 0;

    if (file >= 0)
        close(file);
    return error;
}

static int make_folder(const char *path, struct problem *problem)
{
    return mkdir(path, 0700) == 0 ? 0 : system_error(problem, path);
}

int office_move_in(const struct office *office, struct problem *problem)
{
    AUTO_FREE char *size = text_format("%uk", (unsigned)(office_volume_size(office) >> 10));
    int error = make_folder(EXPECTED, problem);

    for (unsigned folder = 0; !error && folder < count_folders(office); folder++) {
        AUTO_FREE char *path = text_format(EXPECTED "/%u", folder);

        error = make_folder(path, problem);
    }
    for (unsigned number = 0; !error && number < office->files; number++)
        error = make_file(office, number, problem);
    if (!error)
        error = run(WORDS("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-i", "16384", "-d", EXPECTED,
                          IMAGE, size),
                    NULL, problem);
    return error ? error : copy_image(office, true, problem);
}

struct drill_contents {
    ssize_t length; /* -1 if the file cannot be read */
    time_t modified;
    uint8_t bytes[FILE_BYTES_MAX];
};

static bool read_file(struct file_path path, struct drill_contents *contents)
{
    struct stat status = {0};
    int file = open(path.text, O_RDONLY | O_CLOEXEC);

    contents->length =
        file < 0 || fstat(file, &status) != 0 ? -1 : read(file, contents->bytes, FILE_BYTES_MAX);
    contents->modified = status.st_mtime;
    if (file >= 0)
        close(file);
    return contents->length >= 0;
}

static int edit_image(const char *requests, struct problem *problem)
{
    return run(WORDS("debugfs", "-w", "-f", "-", IMAGE), &(struct child_job){.input = requests},
               problem);
}

static int touch(const char *path, time_t modified, struct problem *problem)
{
    AUTO_FREE char *requests =
        text_format("sif %s mtime @%lld\nsif %s ctime now\n", path, (long long)modified, path);

    return edit_image(requests, problem);
}

static int write_blocks(const struct drill_contents *contents, char *blocks,
                        struct problem *problem)
{
    int image = open(IMAGE, O_WRONLY | O_CLOEXEC);
    int error = image < 0 ? system_error(problem, IMAGE) : 0;

    for (ssize_t done = 0; !error && done < contents->length; done += BLOCK_BYTES) {
        uint64_t block = strtoull(blocks, &blocks, 10);
        size_t part = min_u64(BLOCK_BYTES, contents->length - done);

        if (block == 0)
            error = problem_set(problem, -EIO, "debugfs does not tell where a file lies");
        else if (pwrite(image, contents->bytes + done, part, (off_t)(block * BLOCK_BYTES)) !=
                 (ssize_t)part)
            error = system_error(problem, IMAGE);
    }
    if (image >= 0)
        close(image);
    return error;
}

/* In the image, where the file lies, and with its inode's times as a real write leaves them. */
static int overwrite(const struct office *office, unsigned number,
                     const struct drill_contents *contents, struct problem *problem)
{
    const struct file_path path = path_of(office, "", number);
    AUTO_FREE char *request = text_format("blocks %s", path.text);
    AUTO_FREE char *blocks = NULL;
    int error = run(WORDS("debugfs", "-R", request, IMAGE), &(struct child_job){.output = &blocks},
                    problem);

    if (!error)
        error = write_blocks(contents, blocks, problem);
    return error ? error : touch(path.text, contents->modified, problem);
}

static int scramble_file(const struct office *office, unsigned number, struct problem *problem)
{
    static struct drill_contents contents;

    if (!read_file(path_of(office, EXPECTED, number), &contents))
        return system_error(problem, EXPECTED);
    arc4random_buf(contents.bytes, contents.length);
    contents.modified = time(NULL);
    return overwrite(office, number, &contents, problem);
}

/* Someone marks the invoices in it as paid. */
static int save_file(const struct office *office, unsigned number, struct problem *problem)
{
    static struct drill_contents contents;
    const struct file_path path = path_of(office, EXPECTED, number);

    if (!read_file(path, &contents))
        return system_error(problem, path.text);
    for (ssize_t at = 0; at + 4 <= contents.length; at++)
        if (memcmp(contents.bytes + at, "INV-", 4) == 0)
            memcpy(contents.bytes + at, "PAID", 4);
    contents.modified = time(NULL);

    int file = open(path.text, O_WRONLY | O_CLOEXEC);
    int error = file < 0 || write(file, contents.bytes, contents.length) != contents.length
                    ? system_error(problem, path.text)
                    : overwrite(office, number, &contents, problem);

    if (file >= 0)
        close(file);
    return error;
}

static int add_file(const struct office *office, unsigned number, struct problem *problem)
{
    AUTO_FREE char *requests =
        text_format("cd /%u\nwrite %s %u\n", number / FOLDER_FILES % count_folders(office),
                    path_of(office, EXPECTED, number).text, number);
    int error = make_file(office, number, problem);

    return error ? error : edit_image(requests, problem);
}

/* debugfs leaves a folder's times alone when it adds a name. */
static int touch_folders_with_new_files(const struct office *office, struct problem *problem)
{
    int error = 0;

    for (unsigned folder = office->files / FOLDER_FILES;
         !error && folder * FOLDER_FILES < count_with_new(office); folder++) {
        AUTO_FREE char *path = text_format("/%u", folder % count_folders(office));

        error = touch(path, time(NULL) + 1, problem); /* it may have been made in this second */
    }
    return error ? error : copy_image(office, true, problem);
}

int office_suffer_attack(const struct office *office, struct problem *problem)
{
    int error = 0;

    for (unsigned number = 0; !error && number < count_with_new(office); number++) {
        if (is_good_work(office, number))
            error = (number < office->files ? save_file : add_file)(office, number, problem);
        else if (number % SCRAMBLED_ONE_IN == 0)
            error = scramble_file(office, number, problem);
    }
    if (!error)
        error = copy_image(office, true, problem);
    return error ? error : touch_folders_with_new_files(office, problem);
}

int office_put_back(const struct office *office, const char *tar, struct problem *problem)
{
    static struct drill_contents contents;
    int count = 0;
    int error = make_folder(GOOD_VERSIONS, problem);

    if (!error)
        error = run(WORDS("tar", "-xf", tar, "-C", GOOD_VERSIONS), NULL, problem);
    for (unsigned number = 0; !error && number < count_with_new(office); number++) {
        if (read_file(path_of(office, GOOD_VERSIONS, number), &contents)) {
            error = overwrite(office, number, &contents, problem);
            count++;
        }
    }
    if (!error)
        error = copy_image(office, true, problem);
    return error ? error : count;
}

static bool is_as_expected(const struct office *office, const char *top, unsigned number)
{
    static struct drill_contents expected, found;

    return read_file(path_of(office, EXPECTED, number), &expected) &&
           read_file(path_of(office, top, number), &found) && found.length == expected.length &&
           memcmp(expected.bytes, found.bytes, found.length) == 0;
}

int office_compare(const struct office *office, struct office_tally *tally, struct problem *problem)
{
    char top[] = "found.XXXXXX";
    int error = mkdtemp(top) ? copy_image(office, false, problem) : system_error(problem, top);
    AUTO_FREE char *request = text_format("rdump / %s", top);

    *tally = (struct office_tally){0};
    if (!error)
        error = run(WORDS("debugfs", "-R", request, IMAGE_READ_BACK), NULL, problem);
    for (unsigned number = 0; !error && number < count_with_new(office); number++) {
        const bool whole = is_as_expected(office, top, number);

        tally->damaged += !whole;
        tally->good_changes += is_good_work(office, number);
        tally->good_changes_kept += is_good_work(office, number) && whole;
    }
    return error;
}
