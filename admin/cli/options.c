/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Not getopt_long: that accepts abbreviations, so each new option could break somebody's script,
 * and it cannot suggest the nearest name.
 */
#include "admin/cli/options.h"

#include "common/nearest.h"
#include "common/units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct given_option {
    const struct command_option *option;
    const char *text;
    uint64_t value;
};

static const struct command_option key_options[] = {
    {"key-file", OPTION_TEXT, "FILE",
     "read the key from FILE, or with - from standard input (default: $REDOUBT_KEY_FILE)"},
    {"key-command", OPTION_TEXT, "COMMAND", "take the key from the output of a shell command"},
    {0},
};

static const struct command_option json_options[] = {
    {"json", OPTION_FLAG, NULL, "report in JSON"},
    {0},
};

static const struct command_option help_options[] = {
    {"help", OPTION_FLAG, NULL, "show this help"},
    {0},
};

const struct command_option *command_option_at(const struct command *command, size_t index)
{
    const struct command_option *tables[COMMAND_OPTION_TABLES + 3] = {
        [COMMAND_OPTION_TABLES] = command->takes & TAKES_KEY ? key_options : NULL,
        command->takes & TAKES_JSON ? json_options : NULL,
        help_options,
    };
    memcpy(tables, command->options, sizeof command->options);
    for (size_t i = 0; i < COMMAND_OPTION_TABLES + 3; i++) {
        for (const struct command_option *option = tables[i]; option && option->name; option++) {
            if (index-- == 0)
                return option;
        }
    }
    return NULL;
}

static const struct given_option *find_given(const struct invocation *invocation, const char *name,
                                             size_t index)
{
    for (size_t i = 0; i < invocation->given_count; i++) {
        if (strcmp(invocation->given[i].option->name, name) == 0 && index-- == 0)
            return &invocation->given[i];
    }
    return NULL;
}

bool option_given(const struct invocation *invocation, const char *name)
{
    return find_given(invocation, name, 0) != NULL;
}

const char *option_text_at(const struct invocation *invocation, const char *name, size_t index)
{
    const struct given_option *given = find_given(invocation, name, index);
    return given ? given->text : NULL;
}

const char *option_text(const struct invocation *invocation, const char *name)
{
    return option_text_at(invocation, name, 0);
}

uint64_t option_value(const struct invocation *invocation, const char *name, uint64_t fallback)
{
    const struct given_option *given = find_given(invocation, name, 0);
    return given ? given->value : fallback;
}

/* NULL after complaining. Only the name is ever repeated: the value might be a secret. */
static const struct command_option *look_up(const struct invocation *invocation, const char *word)
{
    char name[64];
    const char *start = word + (word[1] == '-' ? 2 : 1);
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    struct nearest nearest = {.word = name};
    const struct command_option *option;
    for (size_t i = 0; (option = command_option_at(invocation->command, i)); i++) {
        if (word[1] == '-' && strcmp(option->name, name) == 0)
            return option;
        nearest_offer(&nearest, option->name);
    }
    int length = (int)strcspn(word, "=");
    if (nearest.best)
        fail_usage(invocation, "unknown option %.*s; did you mean --%s?", length, word,
                   nearest.best);
    else
        fail_usage(invocation, "unknown option %.*s", length, word);
    return NULL;
}

static const char *convert(struct given_option *given)
{
    switch (given->option->kind) {
    case OPTION_SIZE:
        return parse_size(given->text, &given->value);
    case OPTION_RATE:
        return parse_rate(given->text, &given->value);
    case OPTION_DURATION:
    case OPTION_LONG_DURATION:
        return parse_duration(given->text, &given->value);
    case OPTION_NUMBER:
        return parse_number(given->text, &given->value);
    default:
        return NULL;
    }
}

/* Takes the option at `*position`, and its value if that is the next word. */
static int take_option(struct invocation *invocation, char **argv, int *position)
{
    const char *word = strcmp(argv[*position], "-h") == 0 ? "--help" : argv[*position];
    const struct command_option *option = look_up(invocation, word);
    if (!option)
        return EXIT_USAGE;
    const char *equals = strchr(word, '=');
    struct given_option given = {.option = option, .text = equals ? equals + 1 : NULL};
    if (option->kind == OPTION_FLAG && equals)
        return fail_usage(invocation, "--%s takes no value", option->name);
    if (option->kind != OPTION_FLAG && !equals) {
        given.text = argv[*position + 1];
        if (!given.text || strncmp(given.text, "--", 2) == 0)
            return fail_usage(invocation, "--%s needs a value: %s", option->name, option->value);
        ++*position;
    }
    if (option->kind != OPTION_FLAG && option->kind != OPTION_TEXTS &&
        option_given(invocation, option->name))
        return fail_usage(invocation, "--%s is given twice", option->name);
    const char *fault = convert(&given);
    if (fault)
        return fail_usage(invocation, "--%s %s: %s", option->name, given.text, fault);
    /* The manual has always given m as minutes, but some backup programs take it for months. */
    uint64_t ms;
    if (option->kind == OPTION_LONG_DURATION && parse_long_duration(given.text, &ms))
        notice("--%s %s is minutes, as in 6min. For six months, write 180d", option->name,
               given.text);
    invocation->given[invocation->given_count++] = given;
    return EXIT_DONE;
}

static int check_operands(const struct invocation *invocation)
{
    const char *word = invocation->command->operands ? invocation->command->operands : "";
    size_t allowed = 0;
    for (bool optional = false; *word; allowed++) {
        int length = (int)strcspn(word, " ");
        optional |= *word == '[';
        if (!optional && allowed == invocation->operand_count)
            return fail_usage(invocation, "%.*s is missing", length, word);
        if (memmem(word, (size_t)length, "...", 3))
            return EXIT_DONE;
        word += length + (word[length] == ' ');
    }
    if (invocation->operand_count > allowed)
        return fail_usage(invocation, "unexpected argument \"%s\"", invocation->operands[allowed]);
    return EXIT_DONE;
}

int invocation_parse(struct invocation *invocation, int argc, char **argv)
{
    invocation->operands = calloc((size_t)argc + 1, sizeof *invocation->operands);
    invocation->given = calloc((size_t)argc + 1, sizeof *invocation->given);
    if (!invocation->operands || !invocation->given)
        return fail("out of memory");
    invocation->operand_count = invocation->given_count = 0;
    bool options_over = false;
    for (int i = 0; i < argc; i++) {
        if (options_over || argv[i][0] != '-' || argv[i][1] == '\0')
            invocation->operands[invocation->operand_count++] = argv[i];
        else if (strcmp(argv[i], "--") == 0)
            options_over = true;
        else if (take_option(invocation, argv, &i) != EXIT_DONE)
            return EXIT_USAGE;
    }
    invocation->json = option_given(invocation, "json");
    if (option_given(invocation, "key-file") && option_given(invocation, "key-command"))
        return fail_usage(invocation, "give either --key-file or --key-command, not both");
    return option_given(invocation, "help") ? EXIT_DONE : check_operands(invocation);
}

void invocation_free(struct invocation *invocation)
{
    free(invocation->operands);
    free(invocation->given);
}
