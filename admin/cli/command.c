/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"
#include "admin/cli/registry.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define COMMANDS_MAX 128
#define INTERRUPTS_TO_KILL 3

static const struct command *commands[COMMANDS_MAX];
static size_t command_count;
static atomic_int interrupts;

static bool comes_after(const struct command *a, const struct command *b)
{
    return a->group != b->group ? a->group > b->group : strcmp(a->name, b->name) > 0;
}

void command_register(const struct command *command)
{
    if (command_count == COMMANDS_MAX)
        abort();
    size_t place = command_count++;
    for (; place > 0 && comes_after(commands[place - 1], command); place--)
        commands[place] = commands[place - 1];
    commands[place] = command;
}

const struct command *command_at(size_t index)
{
    return index < command_count ? commands[index] : NULL;
}

bool command_in_family(const struct command *command, const char *family)
{
    size_t length = strlen(family);
    return strncmp(command->name, family, length) == 0 && command->name[length] == ' ';
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    /* Messages quote names and other hosts' words, which must not steer the terminal. */
    for (char *letter = text; *letter; letter++) {
        if ((unsigned char)*letter < ' ' && !strchr("\n\t", *letter))
            *letter = '?';
    }
    progress_clear();
    (void)fflush(stdout);
    (void)fprintf(stderr, "redoubt: %s\n", text);
    free(text);
}

void notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

int fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return EXIT_FAILED;
}

int fail_usage(const struct invocation *invocation, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "`redoubt %s --help` shows its usage and an example.\n",
                  invocation->command->name);
    return EXIT_USAGE;
}

static void on_interrupt(int number)
{
    if (++interrupts >= INTERRUPTS_TO_KILL) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
}

void catch_interrupts(void)
{
    const struct sigaction action = {.sa_handler = on_interrupt};
    struct sigaction hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup it stays ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
}

bool interrupted(void)
{
    return interrupts > 0;
}
