/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/policy/shell_check.h"

#include "common/child.h"
#include "common/heap_text.h"

#include <errno.h>
#include <glib.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHELL_MS 10000

int writable_check(const char *path, struct problem *problem)
{
    AUTO_FREE char *copy = text_copy(path);

    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return problem_set(problem, -EISDIR, "%s is a folder, not a file", path);
    if (access(path, W_OK) == 0 || (errno == ENOENT && access(dirname(copy), W_OK | X_OK) == 0))
        return 0;
    return problem_set(problem, -errno, "cannot write to %s: %s", path, error_text(-errno));
}

/* A script that was saved on Windows names an interpreter that ends in CR. */
static int check_interpreter(const char *path, struct problem *problem)
{
    char line[256] = "";
    FILE *script = fopen(path, "re");

    if (!script)
        return 0;

    const bool has_one = fgets(line, sizeof(line), script) && g_str_has_prefix(line, "#!");

    (void)fclose(script);
    if (!has_one)
        return 0;
    if (strchr(line, '\r'))
        return problem_set(problem, -ENOEXEC, "%s has Windows line ends; convert them", path);

    char *interpreter = line + 2 + strspn(line + 2, " \t");

    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    if (*interpreter && access(interpreter, X_OK) != 0)
        return problem_set(problem, -ENOENT, "%s needs %s, which is not installed", path,
                           interpreter);
    return 0;
}

static int check_program(const char *name, struct problem *problem)
{
    AUTO_FREE char *found = NULL;
    const struct child_job job = {.timeout_ms = SHELL_MS, .output = &found};

    if (!strchr(name, '/')) {
        if (child_run(WORDS("/bin/sh", "-c", "command -v -- \"$0\"", name), &job, problem) != 0)
            return problem_set(problem, -ENOENT, "%s is not installed, or not in PATH", name);
        return *found == '/' ? check_interpreter(g_strchomp(found), problem) : 0;
    }
    if (g_file_test(name, G_FILE_TEST_IS_DIR))
        return problem_set(problem, -EISDIR, "%s is a folder, not a program", name);
    if (access(name, X_OK) != 0)
        return problem_set(problem, -errno, "cannot run %s: %s", name, error_text(-errno));
    return check_interpreter(name, problem);
}

/* Where the word ends that starts there. The syntax is known to be right. */
static const char *skip_word(const char *at)
{
    for (char quote = 0; *at && (quote || !strchr(" \t|&;<>()", *at)); at++) {
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
    }
    return at;
}

/* After these, what a word means depends on running the command. */
static bool ends_plain_part(const char *word, bool is_program)
{
    return strstr(word, "$(") || strchr(word, '`') || word[0] == '#' ||
           (is_program &&
            g_regex_match_simple("^(PATH=.*|\\.|cd|export|eval|mkdir|if|for|while|until|case|"
                                 "command|type|which|test|\\[|[{!])$",
                                 word, 0, 0));
}

static int check_word(const char *word, bool is_program, struct problem *problem)
{
    char *plain = strpbrk(word, "$*?~") ? NULL : g_shell_unquote(word, NULL);
    const int error = !plain       ? 0
                      : is_program ? check_program(plain, problem)
                      : plain[0] == '/' && !g_str_has_prefix(plain, "/dev/")
                          ? writable_check(plain, problem)
                          : 0;

    g_free(plain);
    return error;
}

/* It stops at "||" too, since a failure on either side of that may be provided for. */
static int check_plain_part(const char *at, struct problem *problem)
{
    bool wants_program = true;
    char redirection = 0;
    int error = 0;

    while (!error && *at && *at != '(' && !g_str_has_prefix(at, "||")) {
        const char *end = skip_word(at);

        if (end == at) {
            if (*at == '<' || *at == '>')
                redirection = *at;
            else if (!redirection && strchr("|&;", *at))
                wants_program = true;
            at++;
            continue;
        }

        AUTO_FREE char *word = text_format("%.*s", (int)(end - at), at);
        const bool is_descriptor = g_ascii_isdigit(*word) && (*end == '<' || *end == '>');
        const bool is_program = wants_program && !redirection && !is_descriptor;

        if (end[strspn(end, " \t")] == '(' || ends_plain_part(word, is_program))
            break;
        if (is_program)
            wants_program = g_regex_match_simple("^\\w+=", word, 0, 0);
        if ((is_program && !wants_program) || redirection == '>')
            error = check_word(word, is_program, problem);
        redirection = 0;
        at = end;
    }
    return error && strstr(at, "||") ? 0 : error;
}

int shell_check(const char *command, struct problem *problem)
{
    const struct child_job job = {.timeout_ms = SHELL_MS};

    if (child_run(WORDS("/bin/sh", "-n", "-c", command), &job, problem) != 0)
        return -EINVAL;
    return check_plain_part(command, problem);
}
