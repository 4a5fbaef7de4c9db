/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/io/fixture.h"

#include "tests/lib/tap.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define RUNS 700
#define RUN_ROOM (3 * PAGE)

struct io *fixture_open(const char *path, struct io_file_options options)
{
    struct io *io = NULL;
    tap_require(io_file_open(path, &options, &io) == 0);
    return io;
}

int fixture_try_open(const char *path, struct io_file_options options)
{
    struct io *io = NULL;
    int error = io_file_open(path, &options, &io);
    if (!error)
        io->ops->close(io);
    return error;
}

/* The first half is adjacent on disk, to outgrow a batch's vectors; the rest outgrows its spans. */
static void lay_out(struct io_run *runs, char *memory, uint64_t offset, unsigned seed)
{
    for (size_t i = 0; i < RUNS; i++) {
        if (i > RUNS / 2)
            offset += (unsigned)rand_r(&seed) % 3 * PAGE;
        runs[i] = (struct io_run){offset, (unsigned)rand_r(&seed) % 4 * PAGE,
                                  memory + (RUNS - 1 - i) * RUN_ROOM};
        offset += runs[i].length;
    }
}

bool fixture_round_trip(struct io *io, uint64_t base, unsigned seed)
{
    struct io_run out[RUNS], in[RUNS];
    char *written = aligned_alloc(PAGE, RUNS * RUN_ROOM);
    char *read_back = aligned_alloc(PAGE, RUNS * RUN_ROOM);
    tap_require(written && read_back);
    memset(read_back, 0, RUNS * RUN_ROOM);
    for (size_t i = 0; i < RUNS * RUN_ROOM / sizeof(uint64_t); i++)
        ((uint64_t *)written)[i] = (uint64_t)seed << 32 | i;
    lay_out(out, written, base, seed);
    lay_out(in, read_back, base, seed);

    bool same = io->ops->write(io, out, RUNS) == 0 && io->ops->read(io, in, RUNS) == 0;
    for (size_t i = 0; i < RUNS && same; i++) {
        same = memcmp(in[i].buffer, out[i].buffer, out[i].length) == 0;
        memset(in[i].buffer, 0, in[i].length);
        same = same && io->ops->read(io, &in[i], 1) == 0 &&
               memcmp(in[i].buffer, out[i].buffer, out[i].length) == 0;
    }
    free(written);
    free(read_back);
    return same;
}

int fixture_count_rings(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    tap_require(descriptors);
    int rings = 0;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        char target[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0)
            rings += strcmp(target, "anon_inode:[io_uring]") == 0;
    }
    closedir(descriptors);
    return rings;
}

int fixture_in_child(int (*body)(void))
{
    pid_t child = fork();
    tap_require(child >= 0);
    if (child == 0)
        _exit(body());
    int status;
    tap_require(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

bool fixture_refuse(int number, int error)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof steps[0], steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}
