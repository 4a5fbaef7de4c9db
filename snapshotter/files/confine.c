/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An ordinary user probably owns the volume and its server, so nothing here relies on file modes
 * or on the change of user: the filter alone keeps the process in. What it does not list fails
 * with an errno, since libraries try to open files that they can do without.
 */
#include "snapshotter/files/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define UNUSED_ID 65533 /* reserved; not nobody, whose other processes could look inside */

/* A system call's fate, if (argument number `argument` & mask) == value. A mask of 0 always fits.
 */
struct rule {
    const char *call;
    uint32_t action;
    unsigned argument;
    uint64_t mask, value;
};

#define ALLOW(name)                                                                                \
    {                                                                                              \
        .call = #name, .action = SCMP_ACT_ALLOW                                                    \
    }
#define ALLOW_IF(name, argument, mask, value)                                                      \
    {                                                                                              \
#name, SCMP_ACT_ALLOW, argument, mask, value                                               \
    }
#define ALLOW_WITH(name, argument, value) ALLOW_IF(name, argument, UINT32_MAX, value)

/* clang-format off */
static const struct rule common_rules[] = {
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
    ALLOW(exit), ALLOW(exit_group), ALLOW_WITH(prlimit64, 0, 0),
    {0},
};

static const struct rule self_rules[] = {
    ALLOW(read), ALLOW(readv), ALLOW(pread64), ALLOW(preadv), ALLOW(recvfrom),
    ALLOW(write), ALLOW(writev), ALLOW(pwrite64), ALLOW(pwritev), ALLOW(sendto),
    ALLOW(ftruncate), ALLOW(mmap), ALLOW(mmap2),
    /* The C library's fstat. A filter cannot see that the path is empty, so stat gets through. */
    ALLOW_IF(newfstatat, 3, AT_EMPTY_PATH, AT_EMPTY_PATH),
    ALLOW_IF(statx, 2, AT_EMPTY_PATH, AT_EMPTY_PATH),
    {0},
};
/* clang-format on */

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

static bool confined;

/* The search for leaks at exit needs ptrace. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return confined;
}

/* Opens the file for reports while that is possible. No limit has room for the shadow memory. */
static void suit_sanitizer(uint64_t *memory_bytes)
{
    __sanitizer_get_report_path();
    __sanitizer_sandbox_on_notify(NULL);
    confined = true;
    *memory_bytes = UINT64_MAX;
}
#else
static void suit_sanitizer(const uint64_t *memory_bytes)
{
    (void)memory_bytes;
}
#endif

static int add_rules(scmp_filter_ctx filter, const struct rule *rules)
{
    int error = 0;

    for (const struct rule *rule = rules; !error && rule->call; rule++) {
        struct scmp_arg_cmp test = {rule->argument, SCMP_CMP_MASKED_EQ, rule->mask, rule->value};
        int number = seccomp_syscall_resolve_name(rule->call);

        /* Negative for a call that only other architectures have. */
        if (number >= 0)
            error = seccomp_rule_add_array(filter, rule->action, number, rule->mask != 0, &test);
    }
    return error;
}

static bool lower_limit(int resource, uint64_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) != 0)
        return false;
    if (most < limit.rlim_cur)
        limit.rlim_cur = most;
    limit.rlim_max = limit.rlim_cur;
    return setrlimit(resource, &limit) == 0;
}

static bool leave_root(void)
{
    return setgroups(0, NULL) == 0 && setresgid(UNUSED_ID, UNUSED_ID, UNUSED_ID) == 0 &&
           setresuid(UNUSED_ID, UNUSED_ID, UNUSED_ID) == 0;
}

static int drop_privileges(pid_t parent, uint64_t memory_bytes)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    /* A change of user resets the last two. */
    if ((geteuid() == 0 && !leave_root()) || syscall(SYS_capset, &header, none) != 0 ||
        !lower_limit(RLIMIT_CORE, 0) || !lower_limit(RLIMIT_AS, memory_bytes) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return -errno;
    return getppid() == parent ? 0 : -ESRCH;
}

static int filter_self(void)
{
    const struct rule for_abort[] = {ALLOW_WITH(tgkill, 0, getpid()), {0}};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int error = filter ? add_rules(filter, common_rules) : -ENOMEM;

    if (!error)
        error = add_rules(filter, self_rules);
    if (!error)
        error = add_rules(filter, for_abort);
    if (!error)
        error = seccomp_load(filter);
    seccomp_release(filter);
    return error;
}

int confine_self(uint64_t memory_bytes, struct problem *problem)
{
    suit_sanitizer(&memory_bytes);

    int error = drop_privileges(getppid(), memory_bytes);

    if (error)
        return problem_set(problem, error,
                           "cannot give up privileges: %s. Run this as an ordinary user, or let "
                           "root become user %d",
                           error_text(error), UNUSED_ID);
    error = filter_self();
    if (error)
        return problem_set(problem, error,
                           "cannot filter system calls: %s. Use a kernel that has seccomp",
                           error_text(error));
    return 0;
}
