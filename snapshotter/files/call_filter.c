/* SPDX-License-Identifier: BSD-3-Clause */
/* What is not listed fails with an errno, since libraries try things that they can do without. */
#include "snapshotter/files/call_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __s390__
#define CLONE_FLAGS_ARGUMENT 1
#else
#define CLONE_FLAGS_ARGUMENT 0
#endif

/* A system call's fate, if (argument number `argument` & mask) == value. A mask of 0 always fits.
 */
struct call_rule {
    const char *call;
    uint32_t action;
    unsigned argument;
    uint64_t mask, value;
};

/* clang-format off */
#define ALLOW(name) {.call = #name, .action = SCMP_ACT_ALLOW}
#define ALLOW_IF(name, argument, mask, value) {#name, SCMP_ACT_ALLOW, argument, mask, value}
#define ALLOW_WITH(name, argument, value) ALLOW_IF(name, argument, UINT32_MAX, value)
#define REFUSE(name, error) {.call = #name, .action = SCMP_ACT_ERRNO(error)}
#define ASK(name) {.call = #name, .action = SCMP_ACT_NOTIFY}

static const struct call_rule common_rules[] = {
    /* Descriptors. Not all of fcntl, since F_SETOWN aims signals at other processes. */
    ALLOW(close), ALLOW(lseek), ALLOW(_llseek), ALLOW(fstat), ALLOW(fstat64), ALLOW(fsync),
    ALLOW(fdatasync), ALLOW(dup), ALLOW(sendmsg), ALLOW(recvmsg), ALLOW(poll), ALLOW(ppoll),
    ALLOW_WITH(fcntl, 1, F_GETFD), ALLOW_WITH(fcntl, 1, F_SETFD), ALLOW_WITH(fcntl, 1, F_GETFL),
    ALLOW_WITH(fcntl, 1, F_DUPFD_CLOEXEC),
    /* Memory */
    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise), ALLOW(futex),
    /* Clocks */
    ALLOW(clock_gettime), ALLOW(clock_gettime64), ALLOW(clock_getres), ALLOW(gettimeofday),
    ALLOW(time), ALLOW(nanosleep), ALLOW(clock_nanosleep), ALLOW(getrusage), ALLOW(sched_yield),
    /* Itself */
    ALLOW(getpid), ALLOW(gettid), ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid),
    ALLOW(getrandom), ALLOW(sysinfo), ALLOW(uname), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask),
    ALLOW(rt_sigreturn), ALLOW(sigreturn), ALLOW(sigaltstack), ALLOW(restart_syscall),
    ALLOW(exit_group), ALLOW_WITH(prlimit64, 0, 0),
    {0},
};

static const struct call_rule self_rules[] = {
    ALLOW(read), ALLOW(readv), ALLOW(pread64), ALLOW(preadv), ALLOW(recvfrom),
    ALLOW(write), ALLOW(writev), ALLOW(pwrite64), ALLOW(pwritev), ALLOW(sendto),
    ALLOW(ftruncate), ALLOW(mmap), ALLOW(mmap2), ALLOW(exit),
    /* The C library's fstat. A filter cannot see that the path is empty, so stat gets through. */
    ALLOW_IF(newfstatat, 3, AT_EMPTY_PATH, AT_EMPTY_PATH),
    ALLOW_IF(statx, 2, AT_EMPTY_PATH, AT_EMPTY_PATH),
    {0},
};

/* Landlock decides what it may open, but before Linux 6.2 does not look at O_TRUNC. */
#define ODD_OPENING (O_CREAT | O_TRUNC | O_DIRECT | (O_TMPFILE & ~O_DIRECTORY))

static const struct call_rule program_rules[] = {
    ASK(read), ASK(pread64), ASK(write), ASK(pwrite64), ASK(mmap), ASK(execve), ASK(exit),
    ALLOW_IF(openat, 2, ODD_OPENING, 0),
    /* As a file in memory answers before Linux 6.6. */
    {"openat", SCMP_ACT_ERRNO(EINVAL), 2, O_DIRECT, O_DIRECT},
    ALLOW(newfstatat), ALLOW(statx), ALLOW(access), ALLOW(faccessat), ALLOW(getcwd), ALLOW(dup2),
    ALLOW(dup3), ALLOW_WITH(fcntl, 1, F_SETLK), REFUSE(ioctl, ENOTTY),
    /* xfs_repair from 6.10 on keeps its tables in files in memory. */
    ALLOW(memfd_create), ALLOW(ftruncate), ALLOW(fallocate),
    /* "No link", so that realpath takes the disk's name as it is. */
    REFUSE(readlink, EINVAL), REFUSE(readlinkat, EINVAL),
    /* Threads, but no processes. A filter cannot see the flags of clone3. */
    ALLOW_IF(clone, CLONE_FLAGS_ARGUMENT, CLONE_THREAD | CLONE_FILES, CLONE_THREAD | CLONE_FILES),
    REFUSE(clone3, ENOSYS), ALLOW(arch_prctl), ALLOW(set_tid_address), ALLOW(set_robust_list),
    ALLOW(rseq), ALLOW(membarrier), ALLOW(sched_getaffinity),
    {0},
};
/* clang-format on */

static int add_rules(scmp_filter_ctx filter, const struct call_rule *rules)
{
    int error = 0;

    for (const struct call_rule *rule = rules; !error && rule->call; rule++) {
        struct scmp_arg_cmp test = {rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value};
        int number = seccomp_syscall_resolve_name(rule->call);

        /* Negative for a call that only other architectures have. */
        if (number >= 0)
            error = seccomp_rule_add_array(filter, rule->action, number, rule->mask != 0, &test);
    }
    return error;
}

static int build(scmp_filter_ctx filter, const struct call_rule *rules)
{
    int error = filter ? add_rules(filter, common_rules) : -ENOMEM;

    return error ? error : add_rules(filter, rules);
}

int call_filter_self(void)
{
    const struct call_rule for_abort[] = {ALLOW_WITH(tgkill, 0, getpid()), {0}};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int error = build(filter, self_rules);

    if (!error)
        error = add_rules(filter, for_abort);
    if (!error)
        error = seccomp_load(filter);
    seccomp_release(filter);
    return error;
}

int call_filter_compile(struct call_filter *compiled)
{
    int file = memfd_create("redoubt-filter", MFD_CLOEXEC);

    if (file < 0)
        return -errno;

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int error = build(filter, program_rules);

    if (!error)
        error = seccomp_export_bpf(filter, file);

    ssize_t length = pread(file, compiled->code, sizeof(compiled->code), 0);

    compiled->length = length > 0 ? length / sizeof(compiled->code[0]) : 0;
    seccomp_release(filter);
    close(file);
    return error;
}

int call_filter_load(struct call_filter *compiled)
{
    struct sock_fprog program = {compiled->length, compiled->code};
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);

    return listener < 0 ? -errno : (int)listener;
}
