/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Prints the table of commands as the COMMANDS section of redoubt(8), or as the tables of the bash
 * completion. It is linked with the commands themselves, so neither can differ from the program.
 */
#include "admin/cli/options.h"
#include "admin/cli/registry.h"
#include "crypto/cipher.h"

#include <ctype.h>
#include <string.h>

static void put_roff_letter(char letter)
{
    switch (letter) {
    case '\\':
        (void)fputs("\\e", stdout);
        break;
    case '-':
        (void)fputs("\\-", stdout);
        break;
    case '\'':
        (void)fputs("\\(aq", stdout);
        break;
    case '\n':
        /* The empty escape keeps a line that starts with a dot from being a request. */
        (void)fputs("\n\\&", stdout);
        break;
    default:
        putchar(letter);
    }
}

static void put_roff_literal(const char *before, const char *text, const char *after)
{
    (void)fputs(before, stdout);
    for (; *text; text++)
        put_roff_letter(*text);
    (void)fputs(after, stdout);
}

/* Help marks commands with backquotes, and ends a paragraph with its line. */
static void put_roff_prose(const char *text)
{
    bool bold = false;
    for (; *text; text++) {
        if (*text == '`') {
            bold = !bold;
            (void)fputs(bold ? "\\fB" : "\\fR", stdout);
        } else if (*text != '\n') {
            put_roff_letter(*text);
        } else if (text[1] && text[1] != '\n') {
            (void)fputs("\n.PP\n\\&", stdout);
        }
    }
    putchar('\n');
}

static void put_manual_options(const struct command *command)
{
    const struct command_option *option;
    for (size_t i = 0; (option = command_option_at(command, i)); i++) {
        if (strcmp(option->name, "help") == 0)
            continue;
        put_roff_literal(".TP\n\\fB\\-\\-", option->name, "\\fR");
        if (option->value)
            put_roff_literal(" \\fI", option->value, "\\fR");
        (void)fputs("\n\\&", stdout);
        put_roff_prose(option->help);
    }
}

static void put_manual_entry(const struct command *command)
{
    put_roff_literal(".SS redoubt ", command->name, "");
    if (command->operands && *command->operands)
        put_roff_literal(" \\fI", command->operands, "\\fP");
    printf("\n%c", toupper((unsigned char)command->summary[0]));
    put_roff_prose(command->summary + 1);
    if (command->details) {
        (void)fputs(".PP\n\\&", stdout);
        put_roff_prose(command->details);
    }
    put_manual_options(command);
    if (command->example)
        put_roff_literal(".PP\n.EX\n", command->example, "\n.EE\n");
}

static void put_manual(void)
{
    const char *heading = NULL;
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (heading != help_heading(command->group)) {
            heading = help_heading(command->group);
            (void)fputs(".SH COMMANDS: ", stdout);
            for (const char *letter = heading; *letter; letter++)
                putchar(toupper((unsigned char)*letter));
            putchar('\n');
        }
        put_manual_entry(command);
    }
}

/* Names and placeholders hold no quotes, so they go between single ones as they are. */
static void put_completion(void)
{
    const struct command *command;
    puts("declare -gA _redoubt_operands=(");
    for (size_t i = 0; (command = command_at(i)); i++)
        printf("    ['%s']='%s'\n", command->name, command->operands ? command->operands : "");
    puts(")\ndeclare -gA _redoubt_options=(");
    for (size_t i = 0; (command = command_at(i)); i++) {
        const struct command_option *option;
        for (size_t j = 0; (option = command_option_at(command, j)); j++)
            printf("    ['%s --%s']='%s'\n", command->name, option->name,
                   option->value ? option->value : "");
    }
    puts(")\ndeclare -ga _redoubt_ciphers=(");
    for (size_t i = 0; i < cipher_count(); i++)
        printf("    '%s'\n", cipher_at(i)->name);
    puts(")");
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "manual") == 0) {
        put_manual();
    } else if (argc == 2 && strcmp(argv[1], "completion") == 0) {
        put_completion();
    } else {
        (void)fputs("Usage: generate manual|completion\n", stderr);
        return EXIT_USAGE;
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_DONE : EXIT_FAILED;
}
