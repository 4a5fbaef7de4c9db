/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the command that the first words name, and runs it. */
#include "admin/cli/options.h"
#include "admin/cli/registry.h"
#include "admin/cli/session.h"
#include "common/nearest.h"
#include "crypto/cipher.h"
#include "volume/location.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static const struct command *find_command(const char *first, const char *second)
{
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        if (second ? command_in_family(command, first) &&
                         strcmp(command->name + strlen(first) + 1, second) == 0
                   : strcmp(command->name, first) == 0)
            break;
    }
    return command;
}

static bool is_family(const char *word)
{
    for (size_t i = 0; command_at(i); i++) {
        if (command_in_family(command_at(i), word))
            return true;
    }
    return false;
}

static bool asks_for_help(const char *word)
{
    return word && (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"));
}

/* What other storage tools call it. NULL for any other word. */
static const char *usual_name(const char *word)
{
    static const char *const names[][2] = {
        {"backup", "replicate"},   {"check", "scrub"},      {"format", "create"},
        {"fsck", "scrub"},         {"info", "status"},      {"init", "create"},
        {"list", "snapshot list"}, {"ls", "snapshot list"}, {"mount", "attach"},
        {"undelete", "restore"},   {"umount", "detach"},    {"unmount", "detach"},
        {"version", "--version"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(word, names[i][0]) == 0)
            return names[i][1];
    }
    return NULL;
}

static int suggest(const char *first, const char *second)
{
    char both[128], family[64] = "";
    (void)snprintf(both, sizeof both, "%s %s", first, second ? second : "");
    bool known_family = is_family(first);
    struct nearest one = {.word = first}, two = {.word = both};
    const struct command *command;
    for (size_t i = 0; (command = command_at(i)); i++) {
        char head[sizeof family];
        (void)snprintf(head, sizeof head, "%.*s", (int)strcspn(command->name, " "), command->name);
        nearest_offer(&one, head);
        if (one.best == head)
            one.best = memcpy(family, head, sizeof family);
        if (second && strchr(command->name, ' '))
            nearest_offer(&two, command->name);
    }
    const char *best = one.best;
    if (known_family || (best && two.best && strncmp(two.best, best, strlen(best)) == 0))
        best = two.best;
    if (usual_name(first))
        best = usual_name(first);
    if (best)
        notice("unknown command \"%s\"; did you mean \"%s\"?", known_family ? both : first, best);
    else
        notice("unknown command \"%s\"; `redoubt %s%s--help` lists them",
               known_family ? both : first, known_family ? first : "", known_family ? " " : "");
    return EXIT_USAGE;
}

/* The last word of `declared` stands for all further operands, as in "VOL...". */
static bool is_volume_operand(const char *declared, size_t index)
{
    for (; index > 0 && strchr(declared, ' '); index--)
        declared = strchr(declared, ' ') + 1;
    declared += *declared == '[';
    return strncmp(declared, "VOL", 3) == 0 || strncmp(declared, "DEST", 4) == 0;
}

/* So a volume is found however its accents were typed, and no command makes a twin of its file. */
static int find_volume_files(struct invocation *invocation, struct words *paths)
{
    for (size_t i = 0; i < invocation->operand_count; i++) {
        struct problem problem;
        if (!is_volume_operand(invocation->command->operands, i))
            continue;
        if (volume_path_find(invocation->operands[i], paths, &problem) != 0)
            return fail("%s", problem.text);
        invocation->operands[i] = paths->list[paths->count - 1];
    }
    return EXIT_DONE;
}

static int finish(struct invocation *invocation, struct words *paths, int status)
{
    int ending = session_end(invocation);
    invocation_free(invocation);
    words_free(paths);
    return status ? status : ending;
}

static int run(const struct command *command, bool help, int argc, char **argv)
{
    struct invocation invocation = {.command = command};
    struct words paths = {0};
    int status = help ? EXIT_DONE : invocation_parse(&invocation, argc, argv);
    if (status == EXIT_DONE && (help || option_given(&invocation, "help")))
        help_command(command);
    else if (status == EXIT_DONE && crypto_init() != 0)
        status = fail("libgcrypt cannot be started, or is too old");
    else if (status == EXIT_DONE && (status = find_volume_files(&invocation, &paths)) == EXIT_DONE)
        return finish(&invocation, &paths, command->run(&invocation));
    return finish(&invocation, &paths,
                  status && command->refused ? command->refused(argv, status) : status);
}

static int dispatch(int argc, char **argv)
{
    bool help = asks_for_help(argv[0]);
    argc -= help;
    argv += help;
    if (argc == 0) {
        help_overview(help ? stdout : stderr, NULL);
        return help ? EXIT_DONE : EXIT_USAGE;
    }
    if (strcmp(argv[0], "--version") == 0) {
        printf("redoubt %s (volume format %d)\n", PACKAGE_VERSION, FORMAT_VERSION);
        return EXIT_DONE;
    }
    const struct command *command = argv[1] ? find_command(argv[0], argv[1]) : NULL;
    if (command)
        return run(command, help, argc - 2, argv + 2);
    command = find_command(argv[0], NULL);
    if (command)
        return run(command, help, argc - 1, argv + 1);
    help |= asks_for_help(argv[1]);
    if (!is_family(argv[0]) || (argv[1] && !asks_for_help(argv[1])))
        return suggest(argv[0], argv[1]);
    help_overview(help ? stdout : stderr, argv[0]);
    return help ? EXIT_DONE : EXIT_USAGE;
}

/* A volume that became descriptor 1 or 2 would have messages written into it. */
static bool fill_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 1 || !fill_standard_descriptors())
        return EXIT_FAILED;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    json_object_seed(0);
    int status = dispatch(argc - 1, argv + 1);
    /* A reader such as `head` may leave early, which needs no message. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE)
        status =
            lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0 ? EXIT_FAILED : fail("cannot write the output");
    return status;
}
