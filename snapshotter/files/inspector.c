/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/inspector.h"

#include "common/child.h"
#include "common/escape.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/own_program.h"
#include "common/units.h"
#include "control/message.h"
#include "snapshotter/files/protocol.h"
#include "snapshotter/files/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SILENCE_MS 60000

struct inspector {
    struct inspector_options options;
    pid_t pid; /* 0 unless the helper runs */
    struct channel channel;
    int exchange;
    uint64_t began_ms, heard_ms;
};

static bool is_cancelled(const struct inspector *inspector)
{
    return inspector->options.cancelled && inspector->options.cancelled(inspector->options.context);
}

static bool is_overdue(const struct inspector *inspector)
{
    const uint64_t now = monotonic_ms(), limit = inspector->options.limit_ms;
    return now > inspector->heard_ms + SILENCE_MS || (limit && now > inspector->began_ms + limit);
}

static bool is_impatient(void *inspector)
{
    return is_cancelled(inspector) || is_overdue(inspector);
}

struct inspector *inspector_new(const struct inspector_options *options)
{
    struct inspector *inspector = malloc(sizeof *inspector);
    if (!inspector)
        abort();
    *inspector = (struct inspector){
        .options = *options, .channel = {-1, is_impatient, inspector}, .exchange = -1};
    return inspector;
}

static void stop(struct inspector *inspector)
{
    if (inspector->pid) {
        kill(inspector->pid, SIGKILL);
        child_wait(inspector->pid, CHILD_FOREVER);
    }
    if (inspector->channel.fd >= 0)
        close(inspector->channel.fd);
    if (inspector->exchange >= 0)
        close(inspector->exchange);
    inspector->pid = 0;
    inspector->channel.fd = inspector->exchange = -1;
}

void inspector_free(struct inspector *inspector)
{
    if (inspector)
        stop(inspector);
    free(inspector);
}

/* Drops `message`. */
static int tell(struct inspector *inspector, json_t *message, int fd)
{
    inspector->heard_ms = monotonic_ms();
    const int error =
        message ? message_send(&inspector->channel, message, REPLY_BYTES_MAX, fd) : -ENOMEM;
    json_decref(message);
    return error;
}

/* What it prints could hold names or escape sequences. */
static int spawn(struct inspector *inspector, struct problem *problem)
{
    AUTO_FREE char *program = installed_file(REDOUBT_HELPER_FROM_BINDIR, HELPER_PROGRAM, problem);
    int ends[2];
    if (!program)
        return -ENOEXEC;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return problem_set(problem, -errno, "cannot make a socket: %s", error_text(-errno));
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = CHILD_NULL,
                                          .errors = CHILD_NULL,
                                          .extra = ends[1],
                                          .own_session = true};
    inspector->channel.fd = ends[0];
    const int error = child_start(WORDS(program), &options, &inspector->pid, problem);
    close(ends[1]);
    return error;
}

static int start(struct inspector *inspector, struct problem *problem)
{
    const struct inspector_options *options = &inspector->options;
    inspector->exchange = shared_memory_new("redoubt-exchange", EXCHANGE_BYTES);
    if (inspector->exchange < 0)
        return problem_set(problem, inspector->exchange, "cannot make a buffer: %s",
                           error_text(inspector->exchange));
    const int error = spawn(inspector, problem);
    /* If these fail, so does the request. */
    if (!error && tell(inspector, json_object(), inspector->exchange) == 0)
        tell(inspector, json_pack("{s:b}", "owned", options->owns_hints),
             options->hints > 0 ? options->hints : -1);
    return error;
}

static int read_snapshot(struct inspector *inspector, json_t *wanted, struct problem *problem)
{
    const char *name;
    json_int_t offset, length;
    if (json_unpack(wanted, "[sII]", &name, &offset, &length) != 0 ||
        (uint64_t)length > EXCHANGE_BYTES)
        return -EPROTO;
    lseek(inspector->exchange, 0, SEEK_SET);
    if (inspector->options.read)
        return inspector->options.read(inspector->options.context, (uint64_t)offset,
                                       (uint64_t)length, inspector->exchange, problem);
    const struct control_request request = {
        .operation = "watch.read",
        .arguments = json_pack("{s:s, s:I, s:I}", "name", name, "offset", offset, "length", length),
        .stream = inspector->exchange};
    return control_send(inspector->options.control, &request, NULL, problem);
}

static int diff_snapshots(struct inspector *inspector, json_t *wanted, json_t **result,
                          struct problem *problem)
{
    const char *old, *new;
    json_int_t offset;
    if (json_unpack(wanted, "[ssI]", &old, &new, &offset) != 0)
        return -EPROTO;
    return control_call(
        inspector->options.control, "diff",
        json_pack("{s:s+, s:s+, s:I}", "old", "@", old, "new", "@", new, "offset", offset), result,
        problem);
}

static int write_all(int fd, const char *bytes, size_t length)
{
    while (length > 0) {
        const ssize_t written = write(fd, bytes, length);
        if (written < 0)
            return -errno;
        bytes += written;
        length -= (size_t)written;
    }
    return 0;
}

static int write_hole(int fd, uint64_t length)
{
    static const char zeros[64 << 10];
    struct stat file;
    const off_t at = lseek(fd, 0, SEEK_CUR);
    if (length && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && at == file.st_size)
        return ftruncate(fd, (off_t)(at + length)) == 0 && lseek(fd, 0, SEEK_END) >= 0 ? 0 : -errno;

    int error = 0;
    for (size_t part; !error && length > 0; length -= part) {
        part = length < sizeof zeros ? length : sizeof zeros;
        error = write_all(fd, zeros, part);
    }
    return error;
}

static int pass_output(struct inspector *inspector, int output, json_t *given,
                       struct problem *problem)
{
    json_int_t length, hole;
    if (!output || json_unpack(given, "[II]", &length, &hole) != 0 || hole < 0 ||
        (uint64_t)length > EXCHANGE_BYTES)
        return -EPROTO;
    char *bytes = mmap(NULL, EXCHANGE_BYTES, PROT_READ, MAP_SHARED, inspector->exchange, 0);
    int error = bytes == MAP_FAILED ? -errno : write_all(output, bytes, (size_t)length);
    if (bytes != MAP_FAILED)
        munmap(bytes, EXCHANGE_BYTES);
    if (!error)
        error = write_hole(output, (uint64_t)hole);
    return error ? problem_set(problem, error, "cannot write the output: %s", error_text(error))
                 : 0;
}

/* A damaged block or a deleted snapshot is the helper's to work around. */
static bool concerns_helper(int error)
{
    return error == -EIO || error == -EBADMSG || error == -ENOENT || error == -ESTALE;
}

static int serve(struct inspector *inspector, const struct inquiry *inquiry, json_t *message,
                 struct problem *problem)
{
    json_t *item = json_object_get(message, "item"), *read = json_object_get(message, "read");
    json_t *output = json_object_get(message, "output"), *result = NULL;
    int error = -EPROTO;
    if (item && inquiry->item) {
        inquiry->item(inquiry->context, item);
        return 0;
    }
    if (output)
        error = pass_output(inspector, inquiry->output, output, problem);
    else if (inspector->options.control || (read && inspector->options.read))
        error = read
                    ? read_snapshot(inspector, read, problem)
                    : diff_snapshots(inspector, json_object_get(message, "diff"), &result, problem);
    if (error && (output || !concerns_helper(error)))
        return error;
    /* If this fails, so does the next receiving. */
    tell(inspector, error ? failure_build(error, problem) : json_pack("{s:o?}", "result", result),
         -1);
    return 0;
}

static int receive(struct inspector *inspector, json_t **message)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    inspector->heard_ms = monotonic_ms();
    if (is_impatient(inspector) ||
        frame_receive(&inspector->channel, HELPER_MESSAGE_MAX, &text, &length, NULL) != 0)
        return is_cancelled(inspector) ? -EINTR : -ECHILD;
    *message = json_loadb(text, length, 0, NULL);
    return *message ? 0 : -EPROTO;
}

/* Leaves the helper's last word in `message`. */
static int converse(struct inspector *inspector, const struct inquiry *inquiry, json_t **message,
                    struct problem *problem)
{
    tell(inspector,
         json_pack("{s:s, s:O?}", "operation", inquiry->operation, "arguments", inquiry->arguments),
         inquiry->input ? inquiry->input : -1);
    for (;;) {
        int error = receive(inspector, message);
        if (error || json_object_get(*message, "result") || json_object_get(*message, "error"))
            return error;
        error = serve(inspector, inquiry, *message, problem);
        json_decref(*message);
        *message = NULL;
        if (error)
            return error;
    }
}

static int explain_end(const struct inspector *inspector, int error, struct problem *problem)
{
    if (error == -EINTR)
        return problem_set(problem, error, "interrupted");
    if (error != -ECHILD && error != -EPROTO)
        return error;
    return problem_set(
        problem, -ECHILD,
        "the helper that reads files %s. The filesystem may be corrupt, or too large "
        "for it; try `redoubt validate`, or attach the snapshot",
        is_overdue(inspector) ? "took too long" : "ran out of memory or crashed");
}

static int helper_failure(const json_t *failure, struct problem *problem)
{
    struct problem said;
    const int error = failure_parse(failure, &said);
    AUTO_FREE char *plain = unescape_name(said.text);
    AUTO_FREE char *harmless = escape_name(plain);
    return problem_set(problem, error, "%s", harmless);
}

int inspector_ask(struct inspector *inspector, const struct inquiry *inquiry, json_t **result,
                  struct problem *problem)
{
    json_t *message = NULL;
    inspector->began_ms = monotonic_ms();
    int error = inspector->pid ? 0 : start(inspector, problem);
    if (!error)
        error = converse(inspector, inquiry, &message, problem);
    if (error) {
        error = explain_end(inspector, error, problem);
        stop(inspector);
    } else if (json_object_get(message, "error")) {
        error = helper_failure(json_object_get(message, "error"), problem);
    } else if (result) {
        *result = json_incref(json_object_get(message, "result"));
    }
    json_decref(message);
    json_decref(inquiry->arguments);
    return error;
}

int inspector_examine(struct inspector *inspector, int file, uint64_t size, uint64_t effort,
                      struct condition *condition, uint64_t *spent, struct problem *problem)
{
    const struct inquiry inquiry = {.operation = "examine",
                                    .arguments = json_pack("{s:I, s:I}", "size", (json_int_t)size,
                                                           "effort", (json_int_t)effort),
                                    .input = file};
    json_t *result = NULL;
    const int error = inspector_ask(inspector, &inquiry, &result, problem);
    const char *bytes = member_text(result, "condition");
    if (!hex_decode(bytes, condition, sizeof *condition) || condition->kind > CONDITION_UNREADABLE)
        *condition = (struct condition){.kind = CONDITION_UNREADABLE};
    *spent = member_number(result, "spent");
    json_decref(result);
    return error;
}
