/* SPDX-License-Identifier: BSD-3-Clause */
/* What the commands share that look at the files in a volume's snapshots. */
#ifndef REDOUBT_ADMIN_COMMANDS_BROWSING_H
#define REDOUBT_ADMIN_COMMANDS_BROWSING_H

#include "admin/cli/output.h"
#include "common/files.h"
#include "snapshotter/trail.h"

extern const struct command_option partition_options[];

struct browsing {
    struct invocation *invocation;
    struct snapshot_list history;
    struct trail trail;
    int hints;
    uint64_t shown; /* items so far */
};

/* Each that returns an int gives an exit status, and has printed its problem. */
int browsing_begin(struct browsing *browsing, struct invocation *invocation);
void browsing_end(struct browsing *browsing); /* also after a failure */

int browsing_find(const struct browsing *browsing, const char *name,
                  const struct listed_snapshot **entry);
json_t *browsing_describe(const struct browsing *browsing, const struct listed_snapshot *entry);
json_t *browsing_describe_line(const struct browsing *browsing); /* all of the present history */

/* EXIT_DAMAGE, with a notice, if the helper could not read everything. `result` may be NULL. */
int browsing_ask(struct browsing *browsing, const struct inquiry *inquiry, json_t **result);

/*
 * For the output of an operation: FILE or, without one or with "-", standard output, which must be
 * no terminal. A file appears only once browsing_output_end is told that it is whole.
 */
struct browsing_output {
    struct draft draft;
    int fd;
};

int browsing_output_begin(struct browsing_output *output, const char *path);
int browsing_output_end(struct browsing_output *output, int status);

/* A path as someone typed it, as the helper takes it. It may be escaped as we print it. */
json_t *path_for_helper(const char *typed);

/* A member of one of the helper's items, safe for a terminal. To be freed. */
char *item_text(const json_t *item, const char *key);
/* For --json: the very name if that is UTF-8, and else its escaped form. Null stays null. */
json_t *item_name(const json_t *item, const char *key);
/* Gives `element` the item's `path` like that, and an `escaped_path` that is never ambiguous. */
json_t *with_paths(json_t *element, const json_t *item);
/* The snapshot whose generation is that member; one with no name if there is none. */
const struct listed_snapshot *item_snapshot(const struct browsing *browsing, const json_t *item,
                                            const char *key);

/* Prints one element of the array that --json gives, and drops it. The second ends the array. */
void browsing_print_json(struct browsing *browsing, json_t *element);
void browsing_end_json(const struct browsing *browsing);

#endif
