/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading, writing and replacing small text files. Not for secrets: see lines.h. */
#ifndef REDOUBT_COMMON_FILES_H
#define REDOUBT_COMMON_FILES_H

#include "common/problem.h"

#include <stdio.h>
#include <sys/types.h>

#define FILE_READ_MAX ((size_t)16 << 20)

/* All of it, to be freed. -EFBIG if it is longer, and -EILSEQ if it holds a NUL; then NULL. */
int file_read(const char *path, char **text, struct problem *problem);

/* In place and not synced, as suits /run and /sys. Follows no symbolic link. */
int file_write(const char *path, const char *text, mode_t mode, struct problem *problem);

/* As much of a log's end as fits, without the blanks that it ends in. Empty if `fd` is negative. */
void file_tail(int fd, char *text, size_t size);
void file_last_line(int fd, char *line, size_t size);

/* Makes the name of a new file durable. */
int sync_directory_of(const char *path);

/* A new file beside another, which it replaces whole or not at all. */
struct draft {
    FILE *out;
    char *path;
    const char *target;
    mode_t mode;
};

#define DRAFT_USUAL_MODE (~(mode_t)0) /* what the umask leaves, as for any new file */

enum draft_syncing {
    DRAFT_DURABLE,
    DRAFT_UNSYNCED, /* for what is soon written again, and may be empty after a crash */
};

/* These return 0 or a negative errno. End an open draft with one of the other two. */
int draft_open(struct draft *draft, const char *target, mode_t mode);
int draft_commit(struct draft *draft, enum draft_syncing syncing); /* fails if any write did */
void draft_discard(struct draft *draft);

#endif
