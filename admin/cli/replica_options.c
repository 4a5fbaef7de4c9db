/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/replica_options.h"

#include "admin/cli/session.h"

#include <errno.h>
#include <stdio.h>

const struct command_option terms_options[] = {
    {"lock", OPTION_LONG_DURATION, "TIME",
     "lock each snapshot from its arrival (new replica: 30d; 0: no locks)"},
    {"keep", OPTION_LONG_DURATION, "TIME",
     "prune what is not needed to go back this far (new replica: 90d; 0: never)"},
    {"capacity", OPTION_SIZE, "SIZE", "the most that the replica may take, if it is made now"},
    {0},
};

struct terms terms_from_options(const struct invocation *invocation)
{
    return (struct terms){
        .lock_ms = option_value(invocation, "lock", 0),
        .keep_ms = option_value(invocation, "keep", 0),
        .no_lock = option_value(invocation, "lock", 1) == 0,
        .no_pruning = option_value(invocation, "keep", 1) == 0,
        .capacity = option_value(invocation, "capacity", 0),
    };
}

uint64_t max_lag_from_options(const struct invocation *invocation)
{
    if (!option_given(invocation, "max-lag"))
        return 0;
    return option_value(invocation, "max-lag", 0) ?: LOCK_MS_MAX;
}

const struct command_option link_options[] = {
    {"via", OPTION_TEXT, "COMMAND",
     "reach the far end through this shell command's input and output"},
    {"ssh-option", OPTION_TEXTS, "NAME=VALUE", "for ssh -o, such as IdentityFile=FILE"},
    {"timeout", OPTION_DURATION, "TIME",
     "give up on a link that is silent this long (default: 5m)"},
    {0},
};

const struct command_option bucket_access_options[] = {
    {"credentials", OPTION_TEXT, "FILE", "for s3://: its keys, in place of the AWS_ variables"},
    {"allow-http", OPTION_FLAG, NULL, "for s3://: accept plain HTTP to another machine"},
    {0},
};

struct bucket_options bucket_from_options(const struct invocation *invocation)
{
    return (struct bucket_options){
        .credentials = option_text(invocation, "credentials"),
        .allow_http = option_given(invocation, "allow-http"),
        .rate = option_value(invocation, "limit", 0),
        .object_bytes = option_value(invocation, "object-size", 0),
    };
}

struct peer_options peer_from_options(struct invocation *invocation, const char *address,
                                      struct words *ssh_options)
{
    const char *option;
    for (size_t i = 0; (option = option_text_at(invocation, "ssh-option", i)); i++)
        words_add(ssh_options, "%s", option);
    return (struct peer_options){
        .address = address,
        .via = option_text(invocation, "via"),
        .ssh_options = ssh_options->list,
        .timeout_ms = option_value(invocation, "timeout", 0),
        .control = session_options(invocation),
        .bucket = bucket_from_options(invocation),
    };
}

int fail_with(int error, const struct problem *problem)
{
    fail("%s", problem->text);
    return error == -EBADMSG ? EXIT_DAMAGE : EXIT_FAILED;
}

void print_names(const char *verb, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        printf("%s %s\n", verb, json_string_value(json_array_get(names, i)));
}
