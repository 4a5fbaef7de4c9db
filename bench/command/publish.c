/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/publish.h"

#include "admin/cli/output.h"
#include "bench/command/writers.h"
#include "common/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

typedef void writer(FILE *out, const json_t *reports);

const struct command_option publish_options[] = {
    {"output", OPTION_TEXTS, "FILE",
     "also write the report to FILE, which ends in .html, .json or .csv; may be repeated"},
    {"csv", OPTION_FLAG, NULL, "report in CSV"},
    {0},
};

/* One report stands alone, and several make an array. */
static void write_json(FILE *out, const json_t *reports)
{
    json_dumpf(json_array_size(reports) == 1 ? json_array_get(reports, 0) : reports, out,
               JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', out);
}

static writer *writer_for(const char *path)
{
    static const struct {
        const char *ending;
        writer *write;
    } formats[] = {{".html", write_html}, {".json", write_json}, {".csv", write_csv}};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < sizeof formats / sizeof *formats; i++) {
        if (strcasecmp(ending, formats[i].ending) == 0)
            return formats[i].write;
    }
    return NULL;
}

static int cannot_write(const char *path, int error)
{
    return fail("cannot write %s: %s; give another --output", path, error_text(error));
}

static int check_output(const struct invocation *invocation, const char *path)
{
    struct draft draft;
    struct stat status;
    if (!writer_for(path))
        return fail_usage(invocation, "--output %s: the name must end in .html, .json or .csv",
                          path);
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return fail("%s is not a regular file, so it was left alone; give another --output", path);
    int error = draft_open(&draft, path, DRAFT_USUAL_MODE);
    if (error)
        return cannot_write(path, error);
    draft_discard(&draft);
    return EXIT_DONE;
}

int publish_check(const struct invocation *invocation)
{
    if (invocation->json && option_given(invocation, "csv"))
        return fail_usage(invocation, "give either --json or --csv; --output writes more formats");
    int status = EXIT_DONE;
    const char *path;
    for (size_t i = 0; !status && (path = option_text_at(invocation, "output", i)); i++)
        status = check_output(invocation, path);
    return status;
}

static int write_file(const char *path, const json_t *reports)
{
    struct draft draft;
    int error = draft_open(&draft, path, DRAFT_USUAL_MODE);
    if (!error) {
        writer_for(path)(draft.out, reports);
        error = draft_commit(&draft, DRAFT_DURABLE);
    }
    return error ? cannot_write(path, error) : EXIT_DONE;
}

/* One output that fails does not cost the others. */
int publish(const struct invocation *invocation, const json_t *reports)
{
    int status = EXIT_DONE;
    const char *path;
    progress_clear();
    for (size_t i = 0; (path = option_text_at(invocation, "output", i)); i++) {
        if (write_file(path, reports) != EXIT_DONE)
            status = EXIT_FAILED;
    }
    if (invocation->json)
        write_json(stdout, reports);
    else if (option_given(invocation, "csv"))
        write_csv(stdout, reports);
    else
        print_text(reports);
    return status;
}
