/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/notify/delivery.h"

#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/own_program.h"
#include "common/units.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define SENDER_PROGRAM "redoubt-send"
#define MAIL_PREFIX "mail to "
#define DELIVERY_MS MINUTE_MS
#define KILL_WAIT_MS 50
#define ERRORS_BYTES_MAX ((off_t)1 << 20)

unsigned routes_of(const struct policy *policy, struct event_route routes[ROUTES_MAX])
{
    unsigned count = 0;

    for (const char *address = policy->notify.mail; *address; address += *address == ' ') {
        const int length = (int)strcspn(address, " ");

        routes[count].kind = ROUTE_MAIL;
        snprintf(routes[count++].name, sizeof(routes->name), MAIL_PREFIX "%.*s", length, address);
        address += length;
    }
    if (policy->notify.webhook[0])
        routes[count++] = (struct event_route){ROUTE_WEBHOOK, "webhook"};
    if (policy->hook[0])
        routes[count++] = (struct event_route){ROUTE_HOOK, "hook"};
    if (policy->notify.heartbeat[0])
        routes[count++] = (struct event_route){ROUTE_HEARTBEAT, "heartbeat"};
    if (policy->notify.syslog)
        routes[count++] = (struct event_route){ROUTE_SYSLOG, "syslog"};
    return count;
}

bool write_json_line(int descriptor, const json_t *value)
{
    AUTO_FREE char *line = json_dumps(value, JSON_COMPACT);
    struct iovec parts[] = {{line, line ? strlen(line) : 0}, {"\n", 1}};

    return line && writev(descriptor, parts, 2) == (ssize_t)parts[0].iov_len + 1;
}

/* What the sender reads on its standard input, since a URL may be a secret. */
static json_t *sender_job(const struct notify_settings *notify, const struct event_route *route,
                          const json_t *event)
{
    const char *const urls[] = {[ROUTE_MAIL] = notify->smtp,
                                [ROUTE_WEBHOOK] = notify->webhook,
                                [ROUTE_HEARTBEAT] = notify->heartbeat,
                                [ROUTE_SYSLOG] = ""};
    const bool is_mail = route->kind == ROUTE_MAIL;

    return json_pack(
        "{s:s, s:O, s:s, s:s, s:s, s:s, s:s, s:s, s:b}", "route", is_mail ? "mail" : route->name,
        "event", event, "url", urls[route->kind], "ca_file", notify->ca_file, "to",
        is_mail ? route->name + strlen(MAIL_PREFIX) : "", "from", notify->mail_from, "user",
        notify->smtp_user, "password_file", notify->smtp_password_file, "tls", notify->smtp_tls);
}

static int start_child(struct delivery *delivery, const char *const *argv,
                       const char *const *environment, const json_t *input, struct problem *problem)
{
    const struct child_options options = {.input = memfd_create("redoubt-event", MFD_CLOEXEC),
                                          .output = delivery->errors,
                                          .errors = delivery->errors,
                                          .environment = environment,
                                          .own_session = true};
    int error = 0;

    if (!input)
        error = problem_set(problem, -EILSEQ, "a setting in [notify] is not UTF-8");
    else if (options.input < 0 || !write_json_line(options.input, input) ||
             lseek(options.input, 0, SEEK_SET) != 0)
        error = problem_set(problem, -ENOMEM, "out of memory or descriptors");
    else
        error = child_start(argv, &options, &delivery->pid, problem);
    if (options.input >= 0)
        close(options.input);
    return error;
}

/* An event's text reaches the hook as data alone, never as part of the command. */
static int start_hook(struct delivery *delivery, const char *hook, const json_t *event,
                      struct problem *problem)
{
    AUTO_FREE char *name = text_format("REDOUBT_EVENT=%s", member_text(event, "event"));
    AUTO_FREE char *volume = text_format("REDOUBT_VOLUME=%s", member_text(event, "volume"));
    AUTO_FREE char *message = text_format("REDOUBT_MESSAGE=%s", member_text(event, "message"));

    return start_child(delivery, WORDS("/bin/sh", "-c", hook), WORDS(name, volume, message), event,
                       problem);
}

static int start_sender(struct delivery *delivery, json_t *job, struct problem *problem)
{
    AUTO_FREE char *program = installed_file(REDOUBT_HELPER_FROM_BINDIR, SENDER_PROGRAM, problem);
    const int error = program ? start_child(delivery, WORDS(program), NULL, job, problem) : -ENOENT;

    json_decref(job);
    return error;
}

int delivery_start(struct delivery *delivery, const struct policy *policy,
                   const struct event_route *route, const json_t *event, struct problem *problem)
{
    if (delivery->pid && child_wait(delivery->pid, 0) == -ETIMEDOUT)
        return problem_set(problem, -EBUSY,
                           "process %d of the last attempt hangs, and cannot be stopped",
                           delivery->pid);
    *delivery = (struct delivery){.errors = memfd_create("redoubt-errors", MFD_CLOEXEC),
                                  .deadline_ms = monotonic_ms() + DELIVERY_MS};
    if (delivery->errors < 0)
        return problem_set(problem, -errno, "%s", error_text(-errno));

    const int error =
        route->kind == ROUTE_HOOK
            ? start_hook(delivery, policy->hook, event, problem)
            : start_sender(delivery, sender_job(&policy->notify, route, event), problem);

    if (error) {
        close(delivery->errors);
        delivery->pid = 0;
    }
    return error;
}

/* One that is stuck on a disk outlasts even this signal, and is left for the next start to reap. */
void delivery_abandon(struct delivery *delivery)
{
    kill(-delivery->pid, SIGKILL);
    if (child_wait(delivery->pid, KILL_WAIT_MS) != -ETIMEDOUT)
        delivery->pid = 0;
    close(delivery->errors);
}

int delivery_poll(struct delivery *delivery, struct problem *problem)
{
    const int status = child_wait(delivery->pid, 0);
    char said[400];

    if (status == -ETIMEDOUT) {
        const bool is_late = monotonic_ms() >= delivery->deadline_ms;

        if (!is_late && lseek(delivery->errors, 0, SEEK_CUR) < ERRORS_BYTES_MAX)
            return -EINPROGRESS;
        delivery_abandon(delivery);
        return problem_set(problem, -ETIMEDOUT, "it %s, and was stopped",
                           is_late ? "took over a minute" : "printed over a MiB");
    }
    delivery->pid = 0;
    file_last_line(delivery->errors, said, sizeof(said));
    close(delivery->errors);
    if (status == 0)
        return 0;
    return *said ? problem_set(problem, -EIO, "%s", said)
                 : problem_set(problem, -EIO, "it ended with status %d", status);
}
