/* SPDX-License-Identifier: BSD-3-Clause */
/* The reader of a mounted directory. */
#include "admin/fileserver/restore/mounted_tree.h"

#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOLE_BYTES (1 << 20)

static struct file_ref at(const char *path)
{
    return (struct file_ref){.path = path};
}

static int count_entry(void *counts, const char *name, uint64_t id, bool is_folder)
{
    (void)name, (void)id;
    ((int *)counts)[is_folder]++;
    return 0;
}

static void test_file(struct file_tree *tree, int file)
{
    struct file_status status;
    struct byte_range data;
    char text[16] = "";
    tap_ok(tree->calls->read(tree, at("folder/file"), text, sizeof text, HOLE_BYTES) == 5 &&
               !strcmp(text, "words"),
           "a read is short at the end");
    tap_ok(tree->calls->next_data(tree, at("folder/file"), 0, &data) == 0 &&
               data.offset == HOLE_BYTES && data.length == 5,
           "a hole is passed over");
    tap_require(tree->calls->stat(tree, at("folder/file"), &status) == 0);
    tap_is(status.accessed.tv_sec, 1000, "reading leaves the time of access");
    long generation = 0;
    if (ioctl(file, FS_IOC_GETVERSION, &generation) == 0)
        tap_is(status.generation, (uint32_t)generation, "the generation is the filesystem's");
    else
        tap_skip("the generation", "this filesystem does not tell it");
}

static void test_bounds(struct file_tree *tree)
{
    struct file_status status;
    char text[16] = "";
    int counts[2] = {0};
    tap_ok(tree->calls->list(tree, at(""), count_entry, counts) == 0 && counts[false] == 2 &&
               counts[true] == 1,
           "a link to a folder is listed as no folder");
    tap_ok(tree->calls->read(tree, at("link"), text, sizeof text, 1) == 5 && !strcmp(text, "older"),
           "it reads as its target");
    tap_is(tree->calls->stat(tree, at("link/file"), &status), -ENOENT, "and is not followed");
    tap_is(tree->calls->list(tree, at("link"), count_entry, counts), -ENOTSUP, "nor listed");
    tap_is(tree->calls->stat(tree, at(".."), &status), -ENOTSUP, "nothing above is reached");
    tap_is(tree->calls->read(tree, at("pipe"), text, 1, 0), -ENOTSUP, "a FIFO is not opened");

    struct file_tree *root;
    tap_require(mounted_tree_open("/", &root) == 0);
    tap_is(root->calls->stat(root, at("proc/version"), &status), -ENOTSUP, "no mount is entered");
    root->calls->close(root);
}

int main(void)
{
    const struct timespec long_ago[] = {{.tv_sec = 1000}, {.tv_sec = 2000}};
    struct file_tree *tree;
    tap_require(mkdir(tap_scratch("top"), 0700) == 0 &&
                mkdir(tap_scratch("top/folder"), 0700) == 0);
    tap_require(symlink("folder", tap_scratch("top/link")) == 0);
    tap_require(mkfifo(tap_scratch("top/pipe"), 0600) == 0);
    AUTO_CLOSE const int file = creat(tap_scratch("top/folder/file"), 0600);
    tap_require(pwrite(file, "words", 5, HOLE_BYTES) == 5 && futimens(file, long_ago) == 0);
    tap_require(mounted_tree_open(tap_scratch("top"), &tree) == 0);
    test_file(tree, file);
    test_bounds(tree);
    tree->calls->close(tree);
    return tap_done();
}
