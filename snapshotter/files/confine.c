/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An ordinary user probably owns the volume and its server, so nothing here relies on file modes
 * or on the change of user. The filter of system calls keeps a process in. Another's program must
 * open its libraries, so Landlock says which files those may be.
 */
#include "snapshotter/files/confine.h"

#include "common/words.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define UNUSED_ID 65533 /* reserved; not nobody, whose other processes could look inside */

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

/* Every right of Landlock's first version, which Linux 5.13 has. */
#define ALL_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)
#define READ_AND_RUN (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE)

/* The descriptor stays open: a file in /proc that is forgotten comes back as another. */
static void permit(int rules, const char *path, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {rights, open(path, O_PATH)};

    if (rule.parent_fd >= 0)
        syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static int list_files(const char *program)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = ALL_RIGHTS};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

    if (rules < 0)
        return -errno;
    for (const char *const *path =
             WORDS(program, "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib");
         *path; path++)
        permit(rules, *path, READ_AND_RUN);
    permit(rules, "/etc/ld.so.cache", LANDLOCK_ACCESS_FS_READ_FILE);
    /* ntfsresize will not start unless it sees that its disk is not mounted. */
    permit(rules, "/proc/self/mounts", LANDLOCK_ACCESS_FS_READ_FILE);
    permit(rules, "/dev/null", LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE);
    return rules;
}

int confine_explain(enum confine_step step, int error, struct problem *problem)
{
    static const char *const texts[][2] = {
        [CONFINE_PRIVILEGES] = {"give up privileges",
                                "Run this as an ordinary user, or let root become user 65533"},
        [CONFINE_FILES] = {"restrict access to files",
                           "Use Linux 5.14 or later, with landlock in any lsm= of its command "
                           "line, and let the service or container call Landlock"},
        [CONFINE_CALLS] = {"filter system calls",
                           "Let the service or container call seccomp, and intercept no calls"},
    };

    return problem_set(problem, error, "cannot %s: %s. %s", texts[step][0], error_text(error),
                       texts[step][1]);
}

int confine_self(uint64_t memory_bytes, struct problem *problem)
{
    suit_sanitizer(&memory_bytes);

    int error = drop_privileges(getppid(), memory_bytes);

    if (error)
        return confine_explain(CONFINE_PRIVILEGES, error, problem);
    error = call_filter_self();
    return error ? confine_explain(CONFINE_CALLS, error, problem) : 0;
}

int confine_program(struct confinement *confinement, enum confine_step *step)
{
    int rules = list_files(confinement->program);

    *step = CONFINE_PRIVILEGES;

    int error = drop_privileges(confinement->parent, confinement->memory_bytes);

    if (error)
        return error;
    *step = CONFINE_FILES;
    if (rules < 0)
        return rules;
    if (syscall(SYS_landlock_restrict_self, rules, 0) != 0)
        return -errno;
    *step = CONFINE_CALLS;
    return call_filter_load(&confinement->filter);
}
