/* SPDX-License-Identifier: BSD-3-Clause */
/* Perl stands in for a checker: what it sees of its disk, and of what else this test sets up. */
#include "snapshotter/files/checker.h"
#include "common/bytes.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/unix_socket.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
#define ORDINARY_ID 65532
#define PART_OFFSET ((uint64_t)63 * 512)
#define PART_BYTES ((uint64_t)5 << 40 | 512)
#define BAD_OFFSET (1024 * MIB)

/* at(OFFSET) is the number there, less what the snapshot has. */
#define PRELUDE                                                                                    \
    "open D, '+<', $ARGV[0] or die; sub at { sysseek D, $_[0], 0; sysread D, my $b, 8 or die; "    \
    "unpack('Q<', $b) - $_[0] - 63 * 512 } at(0); "

static struct checker checker = {.memory_bytes = 256 * MIB, .limit_ms = UINT64_MAX};
static struct problem problem;

/* Every eight bytes hold their own offset. */
static int read_offsets(void *context, uint8_t *buffer, size_t length, uint64_t offset,
                        struct problem *failure)
{
    (void)context;
    tap_require(length <= READER_BYTES_MAX && (length | offset) % BLOCK_BYTES == 0);
    if (offset <= BAD_OFFSET && BAD_OFFSET < offset + length)
        return problem_set(failure, -EBADMSG, "a damaged block");
    for (size_t i = 0; i < length; i += 8)
        put_le64(buffer + i, offset + i);
    return 0;
}

static void open_disk(void)
{
    static const struct reader reader = {.read = read_offsets};
    struct partition part = {.offset = PART_OFFSET, .length = PART_BYTES};

    tap_require(disk_file_open(&reader, part, DISK_FILE_CACHE_BYTES + 8 * MIB, &checker.disk,
                               &problem) == 0);
}

static int run(const char *script)
{
    AUTO_FREE char *whole = text_format(PRELUDE "%s", script);

    return checker_run(&checker, WORDS("perl", "-e", whole), &problem);
}

static void check(const char *script, int wanted, const char *description)
{
    if (!tap_is(run(script), wanted, "%s", description))
        tap_note("%s; %s", checker.output, problem.text);
}

static void check_disk(void)
{
    check("exit(at(8) || at(4096 * 999 - 8) || at(5 << 40 | 504) || 7)", 7,
          "it reads its part of the snapshot, and its status comes back");
    check("sysseek D, 5 << 40, 0; exit(sysread(D, $b, 4096) != 512 || syswrite(D, 'x'))", 0,
          "the disk ends where the part does");
    check("sysseek D, 900008, 0; syswrite D, pack('Q<', 5 + 900008 + 63 * 512); "
          "exit(at(900000) + at(900016) + at(900008) + at(0))",
          5, "a write changes only its own bytes");
    check("at($_ << 16) && die for 0 .. 1500; exit at(900008)", 5,
          "and outlasts the run, and more reading than fits in memory");
    check("at($_ << 16) && die for 0 .. 600", 0, "what was dropped is read again");
    check("at((1 << 30) - 63 * 512)", -EBADMSG, "damage in the volume is no verdict");
    check("print 'x' x 1e6; exit 3", 3, "endless output does not stall it");
    tap_is(strlen(checker.output), CHECKER_OUTPUT_BYTES - 1, "and only its start is kept");
    tap_is(checker_run(&checker, WORDS("false"), &problem), -ECANCELED,
           "a failure before the disk is read is no verdict");
    tap_is(checker_run(&checker, WORDS("no-such-checker"), &problem), -ENOENT, "nor is no checker");
    check("unpack 'p', pack 'Q', 1", -ECANCELED, "nor a crash");
    check("$n = 3e8; $x = 'x' x $n", -ENOMEM, "nor a lack of memory");
    check("syswrite D, 'x' x 1e6 for 1 .. 50", -ENOMEM, "nor writing more than fits");
}

static uint64_t first_number_after_churn(void)
{
    uint8_t bytes[8];

    for (uint64_t at = MIB; at < 2 * DISK_FILE_CACHE_BYTES; at += MIB)
        tap_require(disk_file_prepare(checker.disk, (struct disk_access){2, at, MIB, false},
                                      &problem) == 0);
    tap_require(pread(disk_file_descriptor(checker.disk), bytes, 8, 0) == 8);
    return get_le64(bytes);
}

static void check_threads(void)
{
    open_disk();
    tap_require(disk_file_prepare(checker.disk, (struct disk_access){1, 0, 8, false}, NULL) == 0);
    tap_is(first_number_after_churn(), PART_OFFSET,
           "a slow thread's range stays while others read");
    disk_file_release(checker.disk, 1);
    tap_is(first_number_after_churn(), 0, "until its call is over");
    disk_file_close(checker.disk);
}

static bool always(void)
{
    return true;
}

static void check_stopping(void)
{
    checker.limit_ms = 100;
    check("1 while 1", -ETIMEDOUT, "one that spins is stopped");
    checker.limit_ms = UINT64_MAX;
    checker.cancelled = always;
    check("1 while 1", -EINTR, "and can be cancelled");
    checker.cancelled = NULL;
}

static void check_refused(const char *attempt, const char *what)
{
    AUTO_FREE char *script = text_format("$d = '%s'; exit((%s) ? 0 : 9)", tap_scratch(""), attempt);

    tap_is(run(script), 9, "it cannot %s", what);
    tap_is(child_run(WORDS("perl", "-e", script), NULL, NULL), 0, "which it otherwise can");
}

/* The harder case: the user owns the files and the processes. */
static void check_reach(void)
{
    if (geteuid() == 0) {
        tap_require(chown(tap_scratch(""), ORDINARY_ID, ORDINARY_ID) == 0);
        tap_require(setgid(ORDINARY_ID) == 0 && setuid(ORDINARY_ID) == 0);
        tap_require(prctl(PR_SET_DUMPABLE, 1) == 0);
    }
    tap_require(file_write(tap_scratch("volume"), "data", 0600, NULL) == 0);
    tap_require(unix_listen(tap_scratch("socket")) >= 0);
    open_disk();
    check_refused("open F, '<', qq($d/volume)", "read its user's file");
    check_refused("open F, '+<', qq($d/volume)", "write it");
    check_refused("sysopen F, qq($d/volume), 01003", "truncate it by opening it for nothing");
    check_refused("chmod 0600, qq($d/volume)", "change its mode");
    check_refused("unlink qq($d/volume)", "delete it");
    check_refused("open F, '>', qq($d/new)", "create a file");
    check_refused("socket(S, 1, 1, 0) && connect S, pack('S Z108', 1, qq($d/socket))",
                  "connect to its user's socket");
    check_refused("defined fork", "fork");

    AUTO_FREE char *signalling = text_format("kill 0, %d", getpid());
    AUTO_FREE char *looking = text_format("open F, '<', '/proc/%d/maps'", getpid());

    check_refused(signalling, "signal its parent");
    check_refused(looking, "look into it");
    check("exec '/usr/bin/perl', '-e1'", -EPERM, "it is stopped if it runs a program");
    disk_file_close(checker.disk);
}

int main(void)
{
    open_disk();
    check(geteuid() == 0 ? "exit($> != 65533 || $) ne '65533')" : "exit !$>", 0, "it is not root");
    check_stopping();
    check_disk();
    disk_file_close(checker.disk);
    check_threads();
    check_reach();
    return tap_done();
}
