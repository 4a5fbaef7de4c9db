/* SPDX-License-Identifier: BSD-3-Clause */
/* Where passphrases come from. Nothing here uses stdio, whose buffers nobody wipes. */
#include "crypto/passphrase.h"

#include "common/child.h"
#include "crypto/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#define FIRST_CAPACITY ((size_t)2048)
#define LINE_BYTES 4096 /* the longest line that a terminal hands over */
#define VOLUME_VARIABLE "REDOUBT_VOLUME="

struct input {
    uint8_t *bytes; /* secret memory */
    size_t length;
    size_t capacity;
};

static int grow(struct input *input)
{
    if (input->length > PASSPHRASE_MAX_BYTES)
        return -EFBIG;
    size_t capacity = input->capacity ? input->capacity * 4 : FIRST_CAPACITY;
    if (capacity >= PASSPHRASE_MAX_BYTES)
        capacity = PASSPHRASE_MAX_BYTES + 1;
    uint8_t *bytes = secret_alloc(capacity);
    if (!bytes)
        return -ENOMEM;
    if (input->bytes)
        memcpy(bytes, input->bytes, input->length);
    secret_free(input->bytes);
    input->bytes = bytes;
    input->capacity = capacity;
    return 0;
}

static int read_to_end(int fd, struct input *input)
{
    for (;;) {
        int error = input->length == input->capacity ? grow(input) : 0;
        if (error)
            return error;
        ssize_t got = read(fd, input->bytes + input->length, input->capacity - input->length);
        if (got == 0)
            return 0;
        if (got > 0)
            input->length += (size_t)got;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
}

/* Reads to the end, and leaves `fd` open. */
static int passphrase_from_fd(int fd, struct passphrase **passphrase)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -errno;

    struct input input = {0};
    int error = read_to_end(fd, &input);
    if (!error)
        error = passphrase_from_bytes(input.bytes, input.length, passphrase);
    secret_free(input.bytes);
    secret_wipe_traces();

    /* A here-document or a memfd has no name by which others could open it. */
    if (!error && S_ISREG(status.st_mode) && status.st_nlink > 0)
        (*passphrase)->exposed = (status.st_mode & (S_IRGRP | S_IROTH)) != 0;
    return error;
}

static const int ending_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
#define ENDING_SIGNAL_COUNT (sizeof ending_signals / sizeof *ending_signals)

static volatile sig_atomic_t caught_signal;

static void note_signal(int number)
{
    caught_signal = number;
}

/* Holds back signals that would end the process while the terminal's echo is off. */
static void catch_signals(struct sigaction saved[ENDING_SIGNAL_COUNT], sigset_t *saved_mask)
{
    struct sigaction noting = {.sa_handler = note_signal};
    sigset_t blocked;
    sigemptyset(&blocked);
    caught_signal = 0;
    for (size_t i = 0; i < ENDING_SIGNAL_COUNT; i++) {
        sigaddset(&blocked, ending_signals[i]);
        sigaction(ending_signals[i], &noting, &saved[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, saved_mask);
}

static void release_signals(const struct sigaction saved[ENDING_SIGNAL_COUNT],
                            const sigset_t *saved_mask)
{
    for (size_t i = 0; i < ENDING_SIGNAL_COUNT; i++)
        sigaction(ending_signals[i], &saved[i], NULL);
    pthread_sigmask(SIG_SETMASK, saved_mask, NULL);
    if (caught_signal)
        (void)raise(caught_signal);
}

/* Returns the length of the line, or a negative errno. */
static ssize_t read_unseen(int in, int out, const char *prompt, uint8_t line[LINE_BYTES])
{
    struct termios normal;
    if (tcgetattr(in, &normal) != 0)
        return -ENOTTY;
    struct termios quiet = normal;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL | ICANON;

    struct sigaction saved[ENDING_SIGNAL_COUNT];
    sigset_t saved_mask;
    catch_signals(saved, &saved_mask);
    ssize_t length = -1;
    if (tcsetattr(in, TCSANOW, &quiet) == 0 && write(out, prompt, strlen(prompt)) >= 0 &&
        ppoll(&(struct pollfd){.fd = in, .events = POLLIN}, 1, NULL, &saved_mask) >= 0)
        length = read(in, line, LINE_BYTES);
    if (length < 0)
        length = -errno;
    tcsetattr(in, TCSANOW, &normal);
    release_signals(saved, &saved_mask);
    return length;
}

static int ask(int in, int out, const char *prompt, struct passphrase **passphrase)
{
    uint8_t *line = secret_alloc(LINE_BYTES);
    if (!line)
        return -ENOMEM;
    ssize_t length = read_unseen(in, out, prompt, line);

    /* Enter is no part of the passphrase, even if a legacy locale makes the rest binary. */
    if (length > 0 && line[length - 1] == '\n')
        length--;
    int error = length < 0 ? (int)length : passphrase_from_bytes(line, (size_t)length, passphrase);
    secret_free(line);
    return error;
}

int passphrase_from_prompt(const char *prompt, struct passphrase **passphrase)
{
    int terminal = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal < 0)
        return -ENOTTY;
    int error = ask(terminal, terminal, prompt, passphrase);
    close(terminal);
    return error;
}

int passphrase_from_file(const char *path, struct passphrase **passphrase)
{
    if (strcmp(path, "-") == 0)
        return isatty(STDIN_FILENO) ? ask(STDIN_FILENO, STDERR_FILENO, "Passphrase: ", passphrase)
                                    : passphrase_from_fd(STDIN_FILENO, passphrase);

    int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = passphrase_from_fd(fd, passphrase);
    close(fd);
    return error;
}

/* This process's environment, with `setting` in place of any earlier volume unless it is NULL. */
static char **environment_with(char *setting)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + 2, sizeof *environment);
    if (!environment)
        return NULL;

    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!setting || strncmp(environ[i], VOLUME_VARIABLE, strlen(VOLUME_VARIABLE)) != 0)
            environment[kept++] = environ[i];
    environment[kept] = setting;
    return environment;
}

/*
 * Not child_run: the output must go straight to secret memory, and the command keeps our terminal
 * and descriptors, through which it may ask for or be given the key.
 */
static int start_shell(const char *command, const char *volume_path, int output, pid_t *child)
{
    char *setting = NULL;
    if (volume_path && asprintf(&setting, VOLUME_VARIABLE "%s", volume_path) < 0)
        return -ENOMEM;
    char **environment = environment_with(setting);
    char *const arguments[] = {"sh", "-c", (char *)command, NULL};

    posix_spawn_file_actions_t actions;
    int error = environment ? posix_spawn_file_actions_init(&actions) : ENOMEM;
    if (!error) {
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        if (!error)
            error = posix_spawn(child, "/bin/sh", &actions, NULL, arguments, environment);
        posix_spawn_file_actions_destroy(&actions);
    }
    free(environment);
    free(setting);
    return -error;
}

static int wait_for(pid_t child, int *exit_status)
{
    const int status = child_wait(child, CHILD_FOREVER);
    if (status < 0)
        return status;
    *exit_status = status;
    return *exit_status == 0 ? 0 : -ECHILD;
}

int passphrase_from_command(const char *command, const char *volume_path, int *exit_status,
                            struct passphrase **passphrase)
{
    int ends[2];
    *exit_status = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    pid_t child = 0;
    int error = start_shell(command, volume_path, ends[1], &child);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return error;
    }

    struct passphrase *printed = NULL;
    error = passphrase_from_fd(ends[0], &printed);
    close(ends[0]);

    /* A command that printed too much has died of the closed pipe, which is not the cause. */
    int ending = wait_for(child, exit_status);
    if (ending && error != -EFBIG)
        error = ending;
    if (error)
        passphrase_free(printed);
    else
        *passphrase = printed;
    return error;
}
