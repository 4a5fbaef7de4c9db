/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/link_client.h"

#include "admin/remote/frames.h"
#include "admin/remote/link_errors.h"
#include "common/bytes.h"
#include "common/child.h"
#include "common/escape.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "ops/replication.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GREETING_MS 2000U
#define EXIT_GRACE_MS 5000U
#define GATHERED_BYTES_MAX ((size_t)8 << 20)
#define COMMAND_DEPTH_MAX 8U
#define ERRNO_MAX 200
#define ERRORS_POLL_MS 100U
#define STATUS_NO_COMMAND 127
#define STATUS_SSH_FAILED 255

struct remote_link {
    struct frames frames;
    struct control_options callbacks;
    pid_t child; /* 0 once it has been reaped */
    uint32_t tag;
    struct link_errors errors;
    uint64_t next_errors_ms;
    bool is_ssh, greeted, lost;
};

/* One request on its way. */
struct link_exchange {
    const struct control_request *request;
    bool uploading, downloading;
    bool showed_progress;
    json_t *items;
    size_t items_bytes;
    json_t *reply;
};

/* The far end's words, without anything that a terminal would act on. */
static struct problem printable(const json_t *string)
{
    struct problem copy;
    problem_set(&copy, 0, "%s", json_is_string(string) ? json_string_value(string) : "");
    text_make_printable(copy.text);
    return copy;
}

/* Errors travel by name, since their numbers differ between architectures. */
static int error_by_name(const char *name)
{
    for (int number = 1; name && number < ERRNO_MAX; number++) {
        const char *known = strerrorname_np(number);
        if (known && strcmp(known, name) == 0)
            return -number;
    }
    return -EREMOTEIO;
}

/* ssh gives its own failures the status 255, and passes on any other. */
static const char *advice_for_ssh(int status, const char *noise)
{
    if (status == STATUS_SSH_FAILED)
        return "Check the address, and that this user can log in there with ssh and a key";
    if (status == STATUS_NO_COMMAND)
        return "Install Redoubt there, or give its whole path in the forced command";
    if (*noise || status == 1)
        return "The account there needs a shell, even for a forced command: use one from `useradd "
               "--create-home`, or give it one with `usermod --shell /bin/sh`";
    return "Check the forced command in authorized_keys there, or add the replica's path to the "
           "address";
}

static int explain_end(struct remote_link *link, const char *advice, struct problem *problem)
{
    const int status = link->child ? child_wait(link->child, GREETING_MS) : -ECHILD;
    const char *noise = link->greeted ? "" : frames_opening_noise(&link->frames);
    const struct problem said = link_errors_quote(&link->errors, noise);
    AUTO_FREE char *quote = *said.text ? text_format(" after \"%s\"", said.text) : text_copy("");
    if (status < 0)
        return problem_set(problem, -ECONNRESET, "the link was closed%s. %s", quote, advice);
    link->child = 0;
    return problem_set(problem, -ECONNRESET, "the link was closed%s: %s ended with status %d. %s",
                       quote, link->is_ssh ? "ssh" : "its command", status,
                       link->is_ssh && !link->greeted ? advice_for_ssh(status, noise) : advice);
}

static int explain_loss(struct remote_link *link, int error, const char *advice,
                        struct problem *problem)
{
    link->lost = true;
    if (error == -EINTR)
        return problem_set(problem, error, "interrupted");
    if (error == -ETIMEDOUT || error == -EAGAIN)
        return problem_set(problem, -ETIMEDOUT, "the far end of the link was silent for %s. %s",
                           format_duration(link->frames.timeout_ms).text, advice);
    if (error != -ECONNRESET)
        return problem_set(problem, -ECONNRESET, "the link garbled a message (%s). %s",
                           error_text(error), advice);
    return explain_end(link, advice, problem);
}

static int take_event(struct remote_link *link, struct link_exchange *exchange, json_t *event,
                      size_t bytes)
{
    const struct control_options *callbacks = &link->callbacks;
    json_t *item = json_object_get(event, "item"), *notice = json_object_get(event, "notice");
    json_t *stage;
    json_int_t done, total;
    if (notice && callbacks->notice)
        callbacks->notice(callbacks->context, printable(notice).text);
    if (callbacks->progress &&
        json_unpack(event, "{s:[o, I, I]}", "progress", &stage, &done, &total) == 0) {
        callbacks->progress(callbacks->context, printable(stage).text, (uint64_t)done,
                            (uint64_t)total);
        exchange->showed_progress = true;
    }
    if (!item)
        return 0;
    if (exchange->request->item) {
        exchange->request->item(exchange->request->context, item);
        return 0;
    }
    exchange->items_bytes += bytes;
    if (exchange->items_bytes > GATHERED_BYTES_MAX)
        return -EMSGSIZE;
    return json_array_append(exchange->items, item) == 0 ? 0 : -ENOMEM;
}

static int take_message(struct remote_link *link, struct link_exchange *exchange,
                        const struct frame_head *message)
{
    if (message->tag != link->tag)
        return 0;
    if (message->type == MESSAGE_DATA && exchange->downloading)
        return frames_read_data(&link->frames, message, exchange->request->stream);
    if (message->type == MESSAGE_REPLY)
        return frames_read_json(&link->frames, message, &exchange->reply);
    if (message->type != MESSAGE_EVENT)
        return 0;
    json_t *event;
    int error = frames_read_json(&link->frames, message, &event);
    if (!error)
        error = take_event(link, exchange, event, message->length);
    json_decref(event);
    return error;
}

static int await_reply(struct remote_link *link, struct link_exchange *exchange, uint64_t wait_ms)
{
    int error = 0;
    while (!error && !exchange->reply) {
        struct frame_head message;
        error = frames_next(&link->frames, exchange->uploading ? 0 : wait_ms, &message);
        if (!error) {
            error = take_message(link, exchange, &message);
        } else if (error == -EAGAIN && exchange->uploading) {
            int more = frames_write_data(&link->frames, link->tag, exchange->request->stream);
            exchange->uploading = more > 0;
            error = more < 0 ? more : 0;
        }
    }
    return error;
}

static int write_request(struct remote_link *link, const char *operation, json_t *arguments)
{
    json_t *request = json_pack("{s:s, s:o}", "operation", operation, "arguments",
                                arguments ? arguments : json_object());
    return request ? frames_write(&link->frames, MESSAGE_REQUEST, link->tag, request) : -EINVAL;
}

static int unwrap_reply(struct link_exchange *exchange, json_t **result, struct problem *problem)
{
    json_t *failure = json_object_get(exchange->reply, "error");
    if (failure)
        return problem_set(problem, error_by_name(json_string_value(failure)),
                           "the far end says: %s",
                           printable(json_object_get(exchange->reply, "problem")).text);
    if (!result)
        return 0;
    json_t *given = json_object_get(exchange->reply, "result");
    *result = json_is_object(given) ? json_incref(given) : json_object();
    if (json_array_size(exchange->items))
        json_object_set(*result, "items", exchange->items);
    return 0;
}

int remote_link_send(struct remote_link *link, const struct control_request *request,
                     json_t **result, struct problem *problem)
{
    struct link_exchange exchange = {
        .request = request,
        .uploading = strcmp(request->operation, "replica.receive") == 0,
        .downloading = operation_sends(request->operation),
        .items = json_array(),
    };
    if (result)
        *result = NULL;
    if (exchange.uploading || exchange.downloading)
        (void)fcntl(request->stream, F_SETFL, O_NONBLOCK);
    link->tag++;

    int error = -ECONNRESET;
    if (link->lost)
        json_decref(request->arguments);
    else
        error = write_request(link, request->operation, request->arguments);
    if (!error)
        error = await_reply(link, &exchange, link->frames.timeout_ms);
    if (exchange.showed_progress)
        link->callbacks.progress(link->callbacks.context, NULL, 0, 0);

    if (error == -EPIPE) /* the link is sound; the far end stops sending at the next request */
        problem_set(problem, error, "the stream was not read to its end");
    else if (error)
        error = explain_loss(link, error, "Run the command again to go on", problem);
    else
        error = unwrap_reply(&exchange, result, problem);
    json_decref(exchange.items);
    json_decref(exchange.reply);
    return error;
}

/*
 * On a shared line the far end may not listen yet, or may take the greeting for the rest of a
 * message that a killed caller began. So it is repeated, once behind padding.
 */
static int greet(struct remote_link *link, bool shared, struct problem *problem)
{
    const struct control_request request = {.operation = "hello"};
    struct link_exchange exchange = {.request = &request};
    uint64_t deadline_ms = monotonic_ms() + link->frames.timeout_ms;
    bool padded = false;
    int error;
    do {
        uint64_t heard = link->frames.bytes_read;
        uint64_t wait_ms = min_u64(link->frames.timeout_ms, shared ? GREETING_MS : UINT64_MAX);
        error = write_request(link, "hello", json_pack("{s:i}", "version", LINK_VERSION));
        if (!error)
            error = await_reply(link, &exchange, wait_ms);
        if (error == -EAGAIN && !padded && link->frames.bytes_read == heard &&
            monotonic_ms() < deadline_ms) {
            padded = true;
            error = frames_pad(&link->frames) ?: -EAGAIN;
        }
    } while (error == -EAGAIN && monotonic_ms() < deadline_ms);

    if (error)
        return explain_loss(link, error, "Check that it reaches a 'redoubt remote' command",
                            problem);
    link->greeted = true;
    error = unwrap_reply(&exchange, NULL, problem);
    json_decref(exchange.reply);
    return error;
}

static int start_child(struct remote_link *link, const char *const *command,
                       struct problem *problem)
{
    int up[2], down[2];
    if (pipe2(up, O_CLOEXEC) != 0)
        return problem_set(problem, -errno, "cannot make a pipe: %s", error_text(-errno));
    link->frames.output = up[1];
    int error = pipe2(down, O_CLOEXEC) == 0 ? 0 : -errno;
    if (error) {
        problem_set(problem, error, "cannot make a pipe: %s", error_text(error));
    } else {
        link->frames.input = down[0];
        const int errors = link_errors_open(&link->errors);
        const struct child_options ends = {
            .input = up[0], .output = down[1], .errors = errors < 0 ? 0 : errors};
        error = child_start(command, &ends, &link->child, problem);
        if (errors >= 0)
            close(errors);
        close(down[1]);
    }
    close(up[0]);
    return error;
}

/* Asked during every wait for the link. */
static bool is_cancelled(void *context)
{
    struct remote_link *link = context;
    if (monotonic_ms() >= link->next_errors_ms) {
        link->next_errors_ms = monotonic_ms() + ERRORS_POLL_MS;
        link_errors_pass_on(&link->errors);
    }
    return link->callbacks.cancelled && link->callbacks.cancelled(link->callbacks.context);
}

int remote_link_open(const char *const *command, const struct control_options *callbacks,
                     uint64_t timeout_ms, bool shared, struct remote_link **opened,
                     struct problem *problem)
{
    struct remote_link *link = calloc(1, sizeof *link);
    if (!link)
        return problem_set(problem, -ENOMEM, "out of memory");
    link->callbacks = *callbacks;
    link->errors.pipe = -1;
    link->is_ssh = strcmp(command[0], "ssh") == 0;
    link->frames = (struct frames){.input = -1,
                                   .output = -1,
                                   .timeout_ms = timeout_ms,
                                   .cancelled = is_cancelled,
                                   .context = link};
    (void)random_bytes(&link->tag, sizeof link->tag); /* only so that sessions differ */

    int error = start_child(link, command, problem);
    if (!error) {
        frames_init(&link->frames);
        error = greet(link, shared, problem);
    }
    if (error) {
        link->lost = true;
        (void)remote_link_close(link, NULL);
        return error;
    }
    *opened = link;
    return 0;
}

/* A shell does not pass signals on, and a program left behind would go on reading the line. */
static void stop_descendants(pid_t pid, unsigned depth) // NOLINT(misc-no-recursion)
{
    char text[512];
    (void)snprintf(text, sizeof text, "/proc/%d/task/%d/children", (int)pid, (int)pid);
    int file = depth ? open(text, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    char *end;
    /* Each id ends with a space; one without may have been cut short. */
    for (long child = strtol(text, &end, 10); child > 0 && *end == ' ';
         child = strtol(end, &end, 10)) {
        stop_descendants((pid_t)child, depth - 1);
        (void)kill((pid_t)child, SIGTERM);
    }
}

int remote_link_close(struct remote_link *link, struct problem *problem)
{
    if (!link)
        return 0;
    const struct control_request goodbye = {.operation = "goodbye"};
    int error = link->lost ? 0 : remote_link_send(link, &goodbye, NULL, problem);
    if (link->frames.output >= 0)
        close(link->frames.output);
    if (link->frames.input >= 0)
        close(link->frames.input);
    if (link->child > 0 && child_wait(link->child, GREETING_MS) == -ETIMEDOUT) {
        stop_descendants(link->child, COMMAND_DEPTH_MAX);
        (void)child_stop(link->child, EXIT_GRACE_MS);
    }
    link_errors_close(&link->errors);
    free(link);
    return error;
}
