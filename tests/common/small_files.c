/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading and replacing files. */
#include "common/files.h"
#include "common/heap_text.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds(const char *path, const char *wanted)
{
    AUTO_FREE char *text = NULL;
    return file_read(path, &text, NULL) == 0 && !strcmp(text, wanted);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    tap_require(stat(path, &status) == 0);
    return status.st_mode & ALLPERMS;
}

static bool has_draft(const char *path)
{
    AUTO_FREE char *pattern = text_format("%s.*", path);
    glob_t found;
    const bool any = glob(pattern, 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static void test_reading(void)
{
    const char *path = tap_scratch("read");
    struct problem problem;
    AUTO_FREE char *text = NULL;
    tap_is(file_read(path, &text, &problem), -ENOENT, "a missing file is an error");
    tap_ok(!text && strstr(problem.text, path), "that names it");
    for (int length = 4095; length <= 4097; length++) {
        AUTO_FREE char *content = text_format("%*s", length, "end");
        tap_ok(!file_write(path, content, 0600, NULL) && holds(path, content), "%d bytes", length);
    }
    tap_require(truncate(path, 5000) == 0);
    tap_is(file_read(path, &text, NULL), -EILSEQ, "a NUL does not cut it short");
    tap_is(file_read("/dev/zero", &text, NULL), -EFBIG, "an endless file is refused");
    tap_is(file_read(tap_scratch("."), &text, NULL), -EISDIR, "a failed read is reported");
}

static void test_tail(void)
{
    const char *path = tap_scratch("log");
    char text[12];
    tap_require(file_write(path, "first\nsecond\nlast\r\n", 0600, NULL) == 0);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    file_tail(fd, text, sizeof text);
    tap_ok(!strcmp(text, "cond\nlast"), "the end of a log");
    file_last_line(fd, text, sizeof text);
    tap_ok(!strcmp(text, "last"), "its last line");
    close(fd);
    file_last_line(-1, text, sizeof text);
    tap_ok(!text[0], "nothing without a log");
}

static void begin(struct draft *draft, const char *path, mode_t mode, const char *text)
{
    tap_require(draft_open(draft, path, mode) == 0 && fputs(text, draft->out) >= 0);
}

static void test_replacing(void)
{
    const char *path = tap_scratch("replaced");
    struct draft draft;
    umask(027);
    begin(&draft, path, DRAFT_USUAL_MODE, "one");
    tap_ok(!draft_commit(&draft, DRAFT_UNSYNCED) && holds(path, "one"), "a draft makes a file");
    tap_is(mode_of(path), 0640, "under the umask");

    begin(&draft, path, 0644, "two");
    tap_ok(holds(path, "one") && mode_of(draft.path) == 0600, "a draft is private");
    tap_ok(!draft_commit(&draft, DRAFT_DURABLE) && holds(path, "two"), "until it is committed");
    tap_is(mode_of(path), 0644, "with its own mode");

    begin(&draft, path, 0644, "three");
    draft_discard(&draft);
    tap_ok(holds(path, "two") && !has_draft(path), "discarding leaves no trace");

    struct rlimit usual;
    begin(&draft, path, 0644, "too long");
    tap_require(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &usual) == 0 &&
                setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}) == 0);
    const int error = draft_commit(&draft, DRAFT_DURABLE);
    tap_require(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    tap_ok(error == -EFBIG && holds(path, "two") && !has_draft(path), "so does a failed write");
    tap_is(draft_open(&draft, tap_scratch("no/file"), 0644), -ENOENT, "a directory is needed");
}

int main(void)
{
    test_reading();
    test_tail();
    test_replacing();
    return tap_done();
}
