/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/lib/tap.h"

#include <ftw.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct scratch_path {
    struct scratch_path *next;
    char *text;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned points, failures;
static char *scratch_directory;
static pid_t scratch_owner;
static struct scratch_path *scratch_paths;

/* Flushes, so that neither a crash nor a fork loses or repeats the line. */
static void finish_line(const char *format, va_list arguments)
{
    (void)vprintf(format, arguments);
    (void)putchar('\n');
    (void)fflush(stdout);
}

static void report(bool passed, const char *format, va_list arguments)
{
    pthread_mutex_lock(&lock);
    failures += !passed;
    printf("%sok %u - ", passed ? "" : "not ", ++points);
    finish_line(format, arguments);
    pthread_mutex_unlock(&lock);
}

bool tap_ok_at(const char *file, int line, bool passed, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(passed, format, arguments);
    va_end(arguments);
    if (!passed)
        tap_note("at %s:%d", file, line);
    return passed;
}

bool tap_is_at(const char *file, int line, int64_t got, int64_t wanted, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(got == wanted, format, arguments);
    va_end(arguments);
    if (got != wanted)
        tap_note("at %s:%d: got %" PRId64 ", wanted %" PRId64, file, line, got, wanted);
    return got == wanted;
}

void tap_skip(const char *description, const char *reason)
{
    tap_ok(true, "%s # SKIP %s", description, reason);
}

void tap_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&lock);
    printf("# ");
    finish_line(format, arguments);
    pthread_mutex_unlock(&lock);
    va_end(arguments);
}

void tap_bail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("Bail out! ");
    finish_line(format, arguments);
    va_end(arguments);
    /* Other threads may be running, and a leak report would only bury the cause. */
    _exit(EXIT_FAILURE);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    (void)remove(path);
    return 0;
}

static void remove_scratch(void)
{
    if (getpid() == scratch_owner)
        (void)nftw(scratch_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

const char *tap_scratch(const char *name)
{
    pthread_mutex_lock(&lock);
    if (!scratch_directory) {
        const char *parent = getenv("TMPDIR");
        tap_require(asprintf(&scratch_directory, "%s/XXXXXX", parent ? parent : "/tmp") > 0);
        tap_require(mkdtemp(scratch_directory));
        scratch_owner = getpid();
        tap_require(atexit(remove_scratch) == 0);
    }
    struct scratch_path *path = malloc(sizeof *path);
    tap_require(path && asprintf(&path->text, "%s/%s", scratch_directory, name) > 0);
    path->next = scratch_paths;
    scratch_paths = path;
    pthread_mutex_unlock(&lock);
    return path->text;
}

int tap_done(void)
{
    printf("1..%u\n", points);
    (void)fflush(stdout);
    return failures || !points ? EXIT_FAILURE : EXIT_SUCCESS;
}
