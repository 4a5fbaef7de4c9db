/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A subcommand of `redoubt`. It declares its operands and options, and COMMAND registers it, so a
 * new one is a new file and nothing else. Usage errors and --help are dealt with before it runs.
 */
#ifndef REDOUBT_ADMIN_CLI_COMMAND_H
#define REDOUBT_ADMIN_CLI_COMMAND_H

#include "common/problem.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_DAMAGE = 3, /* or a suspect verdict */
};

enum option_kind {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_TEXTS, /* may be repeated */
    OPTION_SIZE,
    OPTION_RATE, /* bytes a second */
    OPTION_DURATION,
    OPTION_LONG_DURATION, /* one that may well be months: a lock, or how long to keep */
    OPTION_NUMBER,
};

/* A table of them ends with an entry that has no name. */
struct command_option {
    const char *name; /* without dashes */
    enum option_kind kind;
    const char *value; /* what help calls its value; NULL for a flag */
    const char *help;
};

/* Headings of `redoubt --help`. */
enum command_group {
    GROUP_VOLUMES,
    GROUP_HISTORY,
    GROUP_KEYS,
    GROUP_REPLICAS,
    GROUP_FILE_SERVER,
    GROUP_RANSOMWARE,
    GROUP_OTHER,
};

enum command_takes {
    TAKES_KEY = 1,  /* --key-file and --key-command */
    TAKES_JSON = 2, /* --json */
};

#define COMMAND_OPTION_TABLES 4

struct invocation;

struct command {
    const char *name;     /* one word or two: "snapshot create" */
    const char *operands; /* "VOL NAME", "VOL [NAME]" or "VOL NAME...": their count is checked */
    enum command_group group;
    const char *summary; /* one line */
    const char *details; /* paragraphs, which help wraps; may be NULL */
    const char *example; /* a command a line, each starting "redoubt " */
    unsigned takes;
    const struct command_option *options[COMMAND_OPTION_TABLES];
    int (*run)(struct invocation *invocation); /* returns the exit status */
    /* If it could not be run with those words, gives the status in place of that. May be NULL. */
    int (*refused)(char **words, int status);
};

void command_register(const struct command *command);

#define COMMAND(definition)                                                                        \
    __attribute__((constructor)) static void register_##definition(void)                           \
    {                                                                                              \
        command_register(&(definition));                                                           \
    }

struct given_option;
struct session;

struct invocation {
    const struct command *command;
    const char **operands; /* NULL after the last */
    size_t operand_count;
    bool json;

    struct given_option *given;
    size_t given_count;
    struct session *session;
};

bool option_given(const struct invocation *invocation, const char *name);
const char *option_text(const struct invocation *invocation, const char *name); /* or NULL */
/* The values of a repeated option in turn; NULL past the last. */
const char *option_text_at(const struct invocation *invocation, const char *name, size_t index);
/* Bytes, milliseconds or a plain number, at most INT64_MAX. */
uint64_t option_value(const struct invocation *invocation, const char *name, uint64_t fallback);

/* Each prints "redoubt: ..." on standard error. The first two return the status to exit with. */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int fail_usage(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * From now on SIGINT, SIGTERM and SIGHUP only make interrupted() true and cut system calls short;
 * a third one kills. SIGPIPE is always ignored.
 */
void catch_interrupts(void);
bool interrupted(void);

#endif
