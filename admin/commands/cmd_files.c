/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt files list, get, find, history and changes */
#include "admin/cli/replica_options.h"
#include "admin/commands/browsing.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "common/words.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* One run of a command that prints the helper's items. */
struct showing {
    struct browsing browsing;
    struct table *table;
};

static const char *slash_if_folder(const json_t *item)
{
    return strcmp(member_text(item, "type"), "folder") == 0 ? "/" : "";
}

static struct phrase modified_time(const json_t *item)
{
    return format_time((int64_t)(member_number(item, "modified") * 1000));
}

/* Drops `arguments`. Without `headings` the items print themselves, since there may be millions. */
static int show(struct showing *showing, const char *operation, json_t *arguments,
                void (*item)(void *context, json_t *item), const char *const *headings)
{
    struct browsing *browsing = &showing->browsing;
    const bool json = browsing->invocation->json;
    json_object_set_new(arguments, "skip",
                        json_integer((json_int_t)option_value(browsing->invocation, "skip", 0)));
    json_object_set_new(
        arguments, "limit",
        json_integer((json_int_t)option_value(browsing->invocation, "count", INT64_MAX)));
    if (headings && !json)
        showing->table = table_new(headings);
    const int status = browsing_ask(
        browsing,
        &(struct inquiry){
            .operation = operation, .arguments = arguments, .item = item, .context = showing},
        NULL);
    if (json && status != EXIT_FAILED)
        browsing_end_json(browsing);
    if (showing->table)
        (browsing->shown ? table_print : table_free)(showing->table);
    return status;
}

static int with_volume(struct invocation *invocation, int (*run)(struct showing *showing))
{
    struct showing showing = {0};
    int status = browsing_begin(&showing.browsing, invocation);
    showing.browsing.trail.partition = option_value(invocation, "partition", 0);
    if (status == EXIT_DONE && showing.browsing.history.count == 0)
        status = fail("%s has no snapshot to look into; take one with `redoubt snapshot create`",
                      invocation->operands[0]);
    if (status == EXIT_DONE)
        status = run(&showing);
    browsing_end(&showing.browsing);
    return status;
}

static json_t *describe_streams(const json_t *item)
{
    const json_t *given = json_object_get(item, "streams");
    json_t *streams = json_array();
    for (size_t i = 0; i < json_array_size(given); i++)
        json_array_append_new(
            streams, json_pack("{s:o, s:I}", "name", item_name(json_array_get(given, i), "path"),
                               "size", member_number(json_array_get(given, i), "size")));
    return streams;
}

static void show_entry(void *context, json_t *item)
{
    struct showing *showing = context;
    const json_t *streams = json_object_get(item, "streams");
    if (!showing->table) {
        browsing_print_json(
            &showing->browsing,
            with_paths(json_pack("{s:o, s:I, s:I, s:I, s:s, s:I, s:I, s:I, s:o}", "type",
                                 item_name(item, "type"), "size", member_number(item, "size"),
                                 "allocated", member_number(item, "allocated"), "files",
                                 member_number(item, "files"), "modified", modified_time(item).text,
                                 "mode", member_number(item, "mode"), "uid",
                                 member_number(item, "uid"), "gid", member_number(item, "gid"),
                                 "streams", describe_streams(item)),
                       item));
        return;
    }
    AUTO_FREE char *path = item_text(item, "path");
    AUTO_FREE char *files =
        *slash_if_folder(item) ? text_format("%" PRIu64, member_number(item, "files")) : NULL;
    showing->browsing.shown++;
    for (size_t row = 0; row <= json_array_size(streams); row++) {
        const json_t *part = row ? json_array_get(streams, row - 1) : item;
        AUTO_FREE char *stream = row ? item_text(part, "path") : NULL;
        table_cell(showing->table, "%s", format_size(member_number(part, "size")).text);
        table_cell(showing->table, "%s", files && !row ? files : "");
        table_cell(showing->table, "%s", modified_time(item).text);
        table_cell(showing->table, "%s%s%s", path, row ? ":" : slash_if_folder(item),
                   row ? stream : "");
    }
}

static json_t *snapshot_and_path(const struct browsing *browsing)
{
    const char *const *operands = browsing->invocation->operands;
    const struct listed_snapshot *entry;
    if (browsing_find(browsing, operands[1], &entry) != EXIT_DONE)
        return NULL;
    return json_pack("{s:o, s:o}", "snapshot", browsing_describe(browsing, entry), "path",
                     path_for_helper(operands[2] ? operands[2] : ""));
}

static int list(struct showing *showing)
{
    json_t *arguments = snapshot_and_path(&showing->browsing);
    json_object_set_new(arguments, "no_totals",
                        json_boolean(option_given(showing->browsing.invocation, "no-totals")));
    return arguments ? show(showing, "list", arguments, show_entry,
                            WORDS(">SIZE", ">FILES", "MODIFIED", "PATH"))
                     : EXIT_FAILED;
}

static void show_incomplete(void *context, json_t *item)
{
    AUTO_FREE char *path = item_text(item, "incomplete");
    ((struct showing *)context)->browsing.shown++;
    notice("'%s' could not be read whole; try an earlier snapshot", path);
}

static int get_into(struct showing *showing, int output)
{
    struct browsing *browsing = &showing->browsing;
    json_t *arguments = snapshot_and_path(browsing);
    if (!arguments)
        return EXIT_FAILED;
    json_object_set_new(arguments, "tar", json_boolean(option_given(browsing->invocation, "tar")));
    const int status = browsing_ask(browsing,
                                    &(struct inquiry){.operation = "get",
                                                      .arguments = arguments,
                                                      .item = show_incomplete,
                                                      .context = showing,
                                                      .output = output},
                                    NULL);
    return status == EXIT_DONE && browsing->shown ? EXIT_DAMAGE : status;
}

static int get(struct showing *showing)
{
    struct browsing_output output;
    if (browsing_output_begin(&output, option_text(showing->browsing.invocation, "output")) !=
        EXIT_DONE)
        return EXIT_FAILED;
    return browsing_output_end(&output, get_into(showing, output.fd));
}

static int read_through(struct showing *showing)
{
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere < 0)
        return fail("cannot open /dev/null");
    const int status = get_into(showing, nowhere);
    close(nowhere);
    return status;
}

static void show_match(void *context, json_t *item)
{
    struct showing *showing = context;
    struct browsing *browsing = &showing->browsing;
    const struct listed_snapshot *last = item_snapshot(browsing, item, "last");
    if (!showing->table) {
        browsing_print_json(
            browsing,
            with_paths(json_pack("{s:o, s:I, s:s, s:s, s:b}", "type", item_name(item, "type"),
                                 "size", member_number(item, "size"), "first",
                                 item_snapshot(browsing, item, "first")->name, "last", last->name,
                                 "present", member_flag(item, "present")),
                       item));
        return;
    }
    AUTO_FREE char *path = item_text(item, "path");
    browsing->shown++;
    table_cell(showing->table, "%s", last->name);
    table_cell(showing->table, "%s", member_flag(item, "present") ? "there" : "gone");
    table_cell(showing->table, "%s",
               *slash_if_folder(item) ? "" : format_size(member_number(item, "size")).text);
    table_cell(showing->table, "%s%s", path, slash_if_folder(item));
}

static int find(struct showing *showing)
{
    const struct browsing *browsing = &showing->browsing;
    const int status =
        show(showing, "find",
             json_pack("{s:o, s:o}", "snapshots", browsing_describe_line(browsing), "pattern",
                       path_for_helper(browsing->invocation->operands[1])),
             show_match, WORDS("LAST IN", "NOW", ">SIZE", "PATH"));
    if (status == EXIT_DONE && !browsing->shown && !browsing->invocation->json &&
        !option_given(browsing->invocation, "skip"))
        puts("No snapshot has a file of that name. Try a shorter part of it.");
    return status;
}

static void show_version(void *context, json_t *item)
{
    struct showing *showing = context;
    struct browsing *browsing = &showing->browsing;
    const struct listed_snapshot *first = item_snapshot(browsing, item, "first");
    const struct listed_snapshot *last = item_snapshot(browsing, item, "last");
    if (!showing->table) {
        browsing_print_json(browsing,
                            json_pack("{s:s, s:s, s:o, s:o, s:I, s:s}", "first", first->name,
                                      "last", last->name, "state", item_name(item, "state"), "type",
                                      item_name(item, "type"), "size", member_number(item, "size"),
                                      "modified", modified_time(item).text));
        return;
    }
    AUTO_FREE char *state = item_text(item, "state");
    browsing->shown++;
    table_cell(showing->table, "%s", modified_time(item).text);
    table_cell(showing->table, "%s", format_size(member_number(item, "size")).text);
    table_cell(showing->table, "%s", state);
    table_cell(showing->table, "%s", first->name);
    table_cell(showing->table, "%s", last->name);
}

static int history(struct showing *showing)
{
    const struct browsing *browsing = &showing->browsing;
    const int status =
        show(showing, "history",
             json_pack("{s:o, s:o}", "snapshots", browsing_describe_line(browsing), "path",
                       path_for_helper(browsing->invocation->operands[1])),
             show_version, WORDS("MODIFIED", ">SIZE", "STATE", "FIRST IN", "LAST IN"));
    return status == EXIT_DONE && !browsing->shown
               ? fail("no snapshot has that path; `redoubt files find` searches by a part of the "
                      "name")
               : status;
}

static void show_change(void *context, json_t *item)
{
    struct browsing *browsing = &((struct showing *)context)->browsing;
    if (browsing->invocation->json) {
        browsing_print_json(
            browsing,
            with_paths(json_pack("{s:o, s:o, s:o, s:I}", "change", item_name(item, "change"),
                                 "old_path", item_name(item, "old_path"), "type",
                                 item_name(item, "type"), "size", member_number(item, "size")),
                       item));
        return;
    }
    AUTO_FREE char *change = item_text(item, "change");
    AUTO_FREE char *path = item_text(item, "path");
    AUTO_FREE char *old_path = item_text(item, "old_path");
    printf("%-8s  %s%s%s%s\n", change, old_path, *old_path ? " -> " : "", path,
           slash_if_folder(item));
}

static int changes(struct showing *showing)
{
    const struct browsing *browsing = &showing->browsing;
    const struct listed_snapshot *old, *new;
    if (browsing_find(browsing, browsing->invocation->operands[1], &old) != EXIT_DONE ||
        browsing_find(browsing, browsing->invocation->operands[2], &new) != EXIT_DONE)
        return EXIT_FAILED;
    return show(showing, "changes",
                json_pack("{s:o, s:o}", "old", browsing_describe(browsing, old), "new",
                          browsing_describe(browsing, new)),
                show_change, NULL);
}

static int run_list(struct invocation *invocation)
{
    return with_volume(invocation, list);
}

static int run_get(struct invocation *invocation)
{
    return with_volume(invocation, option_given(invocation, "dry-run") ? read_through : get);
}

static int run_find(struct invocation *invocation)
{
    return with_volume(invocation, find);
}

static int run_history(struct invocation *invocation)
{
    return with_volume(invocation, history);
}

static int run_changes(struct invocation *invocation)
{
    return with_volume(invocation, changes);
}

static const struct command_option page_options[] = {
    {"skip", OPTION_NUMBER, "N", "leave out the first N"},
    {"count", OPTION_NUMBER, "N", "show at most N"},
    {0},
};

static const struct command_option list_options[] = {
    {"no-totals", OPTION_FLAG, NULL, "be quick, and give each folder's size and files as 0"},
    {0},
};

static const struct command list_command = {
    .name = "files list",
    .operands = "VOL SNAPSHOT [PATH]",
    .group = GROUP_HISTORY,
    .summary = "List a folder in a snapshot, with the size of each folder in it",
    .details = "The files commands read ext2, ext3, ext4 and NTFS without mounting them, on served "
               "and stopped volumes and on replicas; this one and `files get` also on "
               "s3://BUCKET/PREFIX. Paths start at the filesystem's root.",
    .example =
        "redoubt files list office.rdbt monday\nredoubt files list office.rdbt monday Accounts",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {list_options, page_options, partition_options, bucket_access_options},
    .run = run_list,
};
COMMAND(list_command)

static const struct command_option get_options[] = {
    {"output", OPTION_TEXT, "FILE", "write to this new file, not to standard output"},
    {"dry-run", OPTION_FLAG, NULL, "only read it, to see whether it is whole"},
    {"tar", OPTION_FLAG, NULL, "give even a single file as a tar, with its owner and attributes"},
    {0},
};

static const struct command get_command = {
    .name = "files get",
    .operands = "VOL SNAPSHOT PATH",
    .group = GROUP_HISTORY,
    .summary = "Copy a file, or a folder as a tar, out of a snapshot",
    .details =
        "A tar keeps holes, links, owners, times, ACLs and attributes; unpack it as root with "
        "`tar -xp --acls --xattrs`. On NTFS, PATH:STREAM is a named stream. The exit status "
        "is 3 if part of a folder could not be read.",
    .example = "redoubt files get office.rdbt monday Accounts/budget.xlsx --output budget.xlsx\n"
               "redoubt files get office.rdbt monday Accounts --output accounts.tar",
    .takes = TAKES_KEY,
    .options = {get_options, partition_options, bucket_access_options},
    .run = run_get,
};
COMMAND(get_command)

static const struct command find_command = {
    .name = "files find",
    .operands = "VOL PATTERN",
    .group = GROUP_HISTORY,
    .summary = "Search all snapshots for files by name, deleted ones included",
    .details = "PATTERN is a part of a name, or a whole name with * and ?. With a slash it applies "
               "to the path. Case does not matter.",
    .example =
        "redoubt files find office.rdbt budget\nredoubt files find office.rdbt 'Accounts/*.xlsx'",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {page_options, partition_options},
    .run = run_find,
};
COMMAND(find_command)

static const struct command history_command = {
    .name = "files history",
    .operands = "VOL PATH",
    .group = GROUP_HISTORY,
    .summary = "List the versions of a file, and say which are damaged",
    .details = "A version is unchecked if its format is unknown or needs a password.",
    .example = "redoubt files history office.rdbt Accounts/budget.xlsx",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {partition_options},
    .run = run_history,
};
COMMAND(history_command)

static const struct command changes_command = {
    .name = "files changes",
    .operands = "VOL OLD NEW",
    .group = GROUP_HISTORY,
    .summary = "List the files that were added, modified, renamed or deleted between two snapshots",
    .example = "redoubt files changes office.rdbt monday tuesday",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {page_options, partition_options},
    .run = run_changes,
};
COMMAND(changes_command)
