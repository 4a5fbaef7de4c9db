/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/session.h"

#include "admin/binding/binding.h"
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "volume/unlock.h"

#include <errno.h>
#include <stdlib.h>

struct session {
    struct control *control;
    struct peer *bucket; /* behind `control`, if the operand names one */
    struct passphrase *passphrase;
    bool forgoes_bindings;
};

static struct session *session_of(struct invocation *invocation)
{
    if (!invocation->session)
        invocation->session = calloc(1, sizeof *invocation->session);
    if (!invocation->session)
        abort();
    return invocation->session;
}

static void print_warning(const char *text)
{
    notice("%s", text);
}

struct key_source session_key_source(const struct invocation *invocation)
{
    struct key_source source = {
        .file = option_text(invocation, "key-file"),
        .command = option_text(invocation, "key-command"),
        .volume_path = invocation->operands[0],
        .advice = "give --key-file or --key-command, or set REDOUBT_KEY_FILE",
        .warn = print_warning,
    };
    const char *from_environment = getenv("REDOUBT_KEY_FILE");
    if (!source.file && !source.command && from_environment && *from_environment)
        source.file = from_environment;
    return source;
}

void session_forgo_bindings(struct invocation *invocation)
{
    session_of(invocation)->forgoes_bindings = true;
}

static void try_bindings(struct session *session, const struct volume_label *label)
{
    struct problem problem;
    if (session->forgoes_bindings || !binding_any_here(&label->keyslots[0]))
        return;
    if (binding_open(&label->keyslots[0], &session->passphrase, &problem) != 0) {
        notice("%s", problem.text);
        session->forgoes_bindings = true;
    }
}

int session_key_for(struct invocation *invocation, const struct volume_label *label, bool required,
                    const struct passphrase **passphrase, struct problem *problem)
{
    struct session *session = session_of(invocation);
    struct key_source source = session_key_source(invocation);
    int error = 0;
    if (!session->passphrase && !source.file && !source.command && label && label->keyslots_count)
        try_bindings(session, label);
    if (!session->passphrase) {
        struct problem prompt;
        problem_set(&prompt, 0,
                    "Passphrase for %s: ", source.volume_path ? source.volume_path : "the volume");
        source.prompt = required ? prompt.text : NULL;
        error = key_source_read(&source, &session->passphrase, problem);
    }
    *passphrase = session->passphrase;
    return error;
}

int session_passphrase(struct invocation *invocation, bool required,
                       const struct passphrase **passphrase, struct problem *problem)
{
    return session_key_for(invocation, NULL, required, passphrase, problem);
}

static int lend_passphrase(void *context, const struct volume_label *label, bool required,
                           const struct passphrase **passphrase, struct problem *problem)
{
    return session_key_for(context, label, required, passphrase, problem);
}

static void print_notice(void *context, const char *text)
{
    (void)context;
    notice("%s", text);
}

/* A job that reports progress is one that can be wound down, so Ctrl-C now asks for that. */
static void print_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    (void)context;
    if (!stage) {
        progress_clear();
        return;
    }
    catch_interrupts();
    progress_show(stage, done, total);
}

static bool was_interrupted(void *context)
{
    (void)context;
    return interrupted();
}

struct control_options session_options(struct invocation *invocation)
{
    return (struct control_options){
        .discard_journal = option_given(invocation, "discard-journal"),
        .context = invocation,
        .passphrase = lend_passphrase,
        .notice = print_notice,
        .progress = print_progress,
        .cancelled = was_interrupted,
    };
}

static int send_to_bucket(void *context, const struct control_request *request, json_t **result,
                          struct problem *problem)
{
    struct invocation *invocation = context;
    struct session *session = session_of(invocation);
    const struct peer_options options = {.address = invocation->operands[0],
                                         .control = session_options(invocation),
                                         .bucket = bucket_from_options(invocation)};
    const int error = session->bucket ? 0 : peer_open(&options, &session->bucket, problem);
    if (!error)
        return peer_send(session->bucket, request, result, problem);
    json_decref(request->arguments);
    if (result)
        *result = NULL;
    return error;
}

struct control *session_control(struct invocation *invocation)
{
    struct session *session = session_of(invocation);
    if (!session->control) {
        const struct control_options options = session_options(invocation);
        session->control = address_is_bucket(invocation->operands[0])
                               ? control_new_proxy(send_to_bucket, invocation)
                               : control_new(invocation->operands[0], &options);
    }
    if (!session->control)
        abort();
    return session->control;
}

int session_send(struct invocation *invocation, const struct control_request *request,
                 json_t **result)
{
    struct problem problem;
    int error = control_send(session_control(invocation), request, result, &problem);
    if (!error)
        return EXIT_DONE;
    notice("%s", problem.text);
    return error == -EBADMSG || error == -EUCLEAN ? EXIT_DAMAGE : EXIT_FAILED;
}

int session_call(struct invocation *invocation, const char *operation, json_t *arguments,
                 json_t **result)
{
    const struct control_request request = {
        .operation = operation, .arguments = arguments, .stream = -1};
    return session_send(invocation, &request, result);
}

int session_report(struct invocation *invocation, const char *operation, json_t *arguments,
                   void (*as_text)(const json_t *result))
{
    /* Packing fails only for such text. */
    if (!arguments)
        return fail_usage(invocation, "a name must be valid UTF-8");
    json_t *result;
    int status = session_call(invocation, operation, arguments, &result);
    return status ? status : print_result(invocation, result, as_text);
}

int session_end(struct invocation *invocation)
{
    struct session *session = invocation->session;
    if (!session)
        return EXIT_DONE;
    struct problem problem;
    int error = control_close(session->control, &problem);
    (void)peer_close(session->bucket, NULL);
    passphrase_free(session->passphrase);
    free(session);
    invocation->session = NULL;
    return error ? fail("%s", problem.text) : EXIT_DONE;
}
