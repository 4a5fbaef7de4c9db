/* SPDX-License-Identifier: BSD-3-Clause */
/* What a file's contents say of its health, and which changes of that are damage. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_CONDITION_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_CONDITION_H

#include <stdbool.h>
#include <stdint.h>

enum condition_kind {
    CONDITION_VALID,      /* passes the checks of its own format, which may be text */
    CONDITION_PLAIN,      /* of no format that can be checked, but not random */
    CONDITION_LOCKED,     /* of a known format that a password keeps from being checked */
    CONDITION_NOISE,      /* of no known format, and starts as random, or base64 or hex of that */
    CONDITION_BROKEN,     /* begins as a known format and fails its checks */
    CONDITION_UNFINISHED, /* the same, but only by ending early or in zeros, as amid a save */
    CONDITION_EMPTY,
    CONDITION_ZEROED,
    CONDITION_UNREADABLE,
};

enum text_kind {
    TEXT_NONE,
    TEXT_PROSE,
    TEXT_STRUCTURED, /* markup, mail or a table, which programs save under a document's name */
};

enum start_kind {
    START_ORDERED,
    START_BLANK,
    START_DENSE, /* with no sign of a header */
};

#define CONDITION_DEPTH_WHOLE UINT8_MAX

/* Plain numbers, since it also comes from the helper through a socket. */
struct condition {
    uint8_t kind;          /* an enum condition_kind */
    uint8_t format;        /* 0 if unknown; otherwise only to be compared */
    uint8_t noise_percent; /* of the bytes that were looked at */
    uint8_t is_text;       /* an enum text_kind */
    uint8_t start;         /* an enum start_kind */
    uint8_t dense_percent; /* noise, or as good as that */
    uint8_t text_percent;
    uint8_t blank_percent;
    uint8_t size_rank; /* rises by four as the size doubles */
    /* A rank of effort: the least that shows the flaw, or else the most that found none. */
    uint8_t depth;
};

enum harm {
    HARM_NONE,
    HARM_SCRAMBLED,
    /* These three are also what a snapshot shows of a save that is under way. */
    HARM_TRUNCATED,
    HARM_EMPTIED,
    HARM_ZEROED,
};

/*
 * What was done to a file that was as `before` and is now as `after`. A flaw that lies deeper than
 * `before` was examined may have been there all along, and is no harm. Nor is being unreadable.
 */
enum harm harm_between(struct condition before, struct condition after);

#endif
