/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/browsing.h"

#include "admin/cli/session.h"
#include "admin/remote/peer.h"
#include "common/escape.h"
#include "common/heap_text.h"
#include "snapshotter/files/hint_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* JSON escapes the ASCII controls by itself, but a terminal obeys others too. */
#define JSON_FLAGS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY)

const struct command_option partition_options[] = {
    {"partition", OPTION_NUMBER, "N", "which partition, counted from 1 (default: the largest)"},
    {0},
};

static bool is_interrupted(void *unused)
{
    (void)unused;
    return interrupted();
}

int browsing_begin(struct browsing *browsing, struct invocation *invocation)
{
    struct control *control = session_control(invocation);
    struct problem problem;
    json_t *volume = NULL;
    *browsing = (struct browsing){.invocation = invocation};
    const bool in_bucket = address_is_bucket(invocation->operands[0]);
    const int status = in_bucket ? EXIT_DONE : session_call(invocation, "status", NULL, &volume);
    if (status != EXIT_DONE)
        return status;
    browsing->hints = in_bucket ? 0 : hints_borrow(member_text(volume, "id"));
    json_decref(volume);
    browsing->trail = (struct trail){
        .inspector = inspector_new(&(struct inspector_options){
            .control = control, .hints = browsing->hints, .cancelled = is_interrupted}),
        .progress = progress_step};
    return snapshot_list_load(control, 0, &browsing->history, &problem) ? fail("%s", problem.text)
                                                                        : EXIT_DONE;
}

void browsing_end(struct browsing *browsing)
{
    inspector_free(browsing->trail.inspector);
    snapshot_list_free(&browsing->history);
    if (browsing->hints)
        close(browsing->hints);
}

int browsing_find(const struct browsing *browsing, const char *name,
                  const struct listed_snapshot **entry)
{
    struct problem problem;
    if (snapshot_list_named(&browsing->history, name + (name[0] == '@'), entry, &problem) == 0)
        return EXIT_DONE;
    fail("%s", problem.text);
    return EXIT_FAILED;
}

json_t *browsing_describe(const struct browsing *browsing, const struct listed_snapshot *entry)
{
    return describe_for_helper(entry, browsing->trail.partition);
}

json_t *browsing_describe_line(const struct browsing *browsing)
{
    json_t *line = json_array();
    for (const struct listed_snapshot *entry = NULL;
         (entry = snapshot_list_next(&browsing->history, entry));)
        json_array_append_new(line, browsing_describe(browsing, entry));
    return line;
}

int browsing_ask(struct browsing *browsing, const struct inquiry *inquiry, json_t **result)
{
    struct problem problem;
    json_t *answer = NULL;
    const int error = inspector_ask(browsing->trail.inspector, inquiry, &answer, &problem);
    const uint64_t unreadable = member_number(answer, "unreadable");
    const uint64_t skipped = member_number(answer, "skipped");
    if (result)
        *result = json_incref(answer);
    json_decref(answer);
    if (error == -EPIPE) /* as under `| head` */
        return EXIT_FAILED;
    if (error)
        return fail("%s", problem.text);
    if (unreadable)
        notice("%" PRIu64 " files or folders are corrupt or unreadable, and are left out; see "
               "`redoubt validate` and `redoubt scrub`",
               unreadable);
    if (skipped)
        notice("%" PRIu64 " snapshots could not be read, and are left out; see `redoubt validate`",
               skipped);
    return unreadable || skipped ? EXIT_DAMAGE : EXIT_DONE;
}

int browsing_output_begin(struct browsing_output *output, const char *path)
{
    struct stat existing;
    *output = (struct browsing_output){.fd = STDOUT_FILENO};
    if (!path || strcmp(path, "-") == 0)
        return isatty(STDOUT_FILENO)
                   ? fail("a file's bytes could upset this terminal; redirect them, or name a file")
                   : EXIT_DONE;
    if (lstat(path, &existing) == 0)
        return fail("%s exists; remove it, or choose another name", path);

    /* It may hold anybody's files. */
    const int error = draft_open(&output->draft, path, S_IRUSR | S_IWUSR);
    if (error)
        return fail("cannot create %s: %s", path, error_text(error));
    output->fd = fileno(output->draft.out);
    return EXIT_DONE;
}

int browsing_output_end(struct browsing_output *output, int status)
{
    const char *path = output->draft.target;
    if (output->fd == STDOUT_FILENO)
        return status;
    if (status == EXIT_FAILED) {
        draft_discard(&output->draft);
        return status;
    }
    const int error = draft_commit(&output->draft, DRAFT_DURABLE);
    return error ? fail("cannot write %s: %s", path, error_text(error)) : status;
}

json_t *path_for_helper(const char *typed)
{
    AUTO_FREE char *name = unescape_name(typed);
    AUTO_FREE char *escaped = escape_name(name);
    return json_string(escaped);
}

char *item_text(const json_t *item, const char *key)
{
    AUTO_FREE char *name = unescape_name(member_text(item, key));
    return escape_name(name);
}

json_t *item_name(const json_t *item, const char *key)
{
    if (!json_is_string(json_object_get(item, key)))
        return json_null();
    AUTO_FREE char *name = unescape_name(member_text(item, key));
    AUTO_FREE char *escaped = escape_name(name);
    json_t *plain = json_string(name);
    return plain ? plain : json_string(escaped);
}

json_t *with_paths(json_t *element, const json_t *item)
{
    AUTO_FREE char *escaped = item_text(item, "path");
    json_object_set_new(element, "path", item_name(item, "path"));
    json_object_set_new(element, "escaped_path", json_string(escaped));
    return element;
}

const struct listed_snapshot *item_snapshot(const struct browsing *browsing, const json_t *item,
                                            const char *key)
{
    static const struct listed_snapshot none;
    const struct listed_snapshot *entry =
        snapshot_list_find(&browsing->history, member_number(item, key));
    return entry ? entry : &none;
}

void browsing_print_json(struct browsing *browsing, json_t *element)
{
    progress_clear();
    fputs(browsing->shown++ ? ",\n  " : "[\n  ", stdout);
    json_dumpf(element, stdout, JSON_FLAGS);
    json_decref(element);
}

void browsing_end_json(const struct browsing *browsing)
{
    progress_clear();
    puts(browsing->shown ? "\n]" : "[]");
}
