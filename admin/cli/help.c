/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/options.h"
#include "admin/cli/registry.h"

#include <ctype.h>
#include <string.h>

#define WIDTH 80
#define SUMMARY_COLUMN 21
#define OPTION_COLUMN 26

/* Prints from `column` on, breaking lines between words and going on at `indent`. */
static void wrap(FILE *out, const char *text, int column, int indent)
{
    if (column > indent - 2 && indent) {
        (void)fputc('\n', out);
        column = 0;
    }
    for (bool fresh = true; *text;) {
        int length = (int)strcspn(text, " \n");
        if (!fresh && column + 1 + length > WIDTH) {
            (void)fputc('\n', out);
            column = 0;
            fresh = true;
        }
        if (length)
            column += fprintf(out, "%*s%.*s", fresh ? indent - column : 1, "", length, text);
        text += length;
        fresh = *text == '\n';
        if (fresh && text[1]) {
            (void)fputc('\n', out);
            column = 0;
        }
        text += *text != '\0';
    }
    (void)fputc('\n', out);
}

static void print_summary(FILE *out, const struct command *command, int column, int indent)
{
    char summary[256];
    (void)snprintf(summary, sizeof summary, "%s", command->summary);
    summary[0] = (char)toupper((unsigned char)summary[0]);
    wrap(out, summary, column, indent);
}

const char *help_heading(enum command_group group)
{
    static const char *const headings[] = {
        [GROUP_VOLUMES] = "Volumes",
        [GROUP_HISTORY] = "Snapshots and clones",
        [GROUP_KEYS] = "Keys and ciphers",
        [GROUP_REPLICAS] = "Replicas",
        [GROUP_FILE_SERVER] = "On the file server",
        [GROUP_RANSOMWARE] = "Ransomware",
        [GROUP_OTHER] = "Other",
    };
    return headings[group];
}

void help_overview(FILE *out, const char *family)
{
    (void)fprintf(out, "Usage: redoubt %s%sCOMMAND [ARGUMENT...]\n", family ? family : "",
                  family ? " " : "");
    if (!family)
        (void)fputs("Encrypted storage whose snapshots a file server cannot touch.\n", out);
    const char *heading = NULL;
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (family && !command_in_family(command, family))
            continue;
        if (heading != help_heading(command->group)) {
            heading = help_heading(command->group);
            (void)fprintf(out, "\n%s:\n", heading);
        }
        print_summary(out, command, fprintf(out, "  %s", command->name), SUMMARY_COLUMN);
    }
    (void)fputs("\n`redoubt COMMAND --help` shows a command's options and an example.\n", out);
    if (!family)
        (void)fputs("`redoubt --version` shows the version, and `man redoubt` the manual.\n"
                    "Exit status: 0 done, 1 failed, 2 usage, 3 damage found or verdict suspect.\n",
                    out);
}

void help_command(const struct command *command)
{
    bool operands = command->operands && *command->operands;
    printf("Usage: redoubt %s %s%s[OPTION...]\n", command->name, operands ? command->operands : "",
           operands ? " " : "");
    print_summary(stdout, command, 0, 0);
    if (command->details) {
        putchar('\n');
        wrap(stdout, command->details, 0, 0);
    }
    puts("\nOptions:");
    const struct command_option *option;
    for (size_t i = 0; (option = command_option_at(command, i)); i++) {
        int column = printf("  --%s%s%s", option->name, option->value ? " " : "",
                            option->value ? option->value : "");
        wrap(stdout, option->help, column, OPTION_COLUMN);
    }
    if (command->example)
        puts("\nExample:");
    for (const char *line = command->example; line && *line;) {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}
