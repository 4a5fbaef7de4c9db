/* SPDX-License-Identifier: BSD-3-Clause */
/* The storage host's side of the link to a separate file server: its address, and its keys. */
#include "admin/setup/step_link.h"

#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "admin/setup/step_key.h"
#include "admin/setup/wishes.h"
#include "common/address.h"
#include "common/own_program.h"

#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <pwd.h>
#include <unistd.h>

#define NBD_PORT 10809
#define PORTS_TRIED 100
#define AUTHORIZED_KEYS SERVER_SSH_FOLDER "/authorized_keys"

const char *take_file_server(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    struct endpoint endpoint;
    const bool is_bare_ipv6 = *text != '[' && strchr(text, ':') != strrchr(text, ':');
    if (endpoint_parse(is_bare_ipv6 ? setup_text(setup, "[%s]", text) : text, 0, &endpoint) ||
        endpoint.port)
        return "write its address, such as 192.0.2.10, or a name that this machine can look up";
    setup->file_server = setup_text(setup, "%s", address_format(&endpoint.address).text);
    return NULL;
}

const char *take_listen(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    struct endpoint endpoint;
    const char *fault = endpoint_parse(text, NBD_PORT, &endpoint);
    if (!fault)
        setup->listen = setup_text(setup, "%s", endpoint_format(&endpoint).text);
    return fault;
}

/* Connecting a datagram socket sends nothing, but has the kernel choose our address. */
static bool address_towards(const char *peer, struct address *own)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
    struct addrinfo *far;
    if (getaddrinfo(peer, "9", &hints, &far))
        return false;
    struct sockaddr_storage near = {0};
    socklen_t length = sizeof near;
    const int fd = socket(far->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool found = fd >= 0 && !connect(fd, far->ai_addr, far->ai_addrlen) &&
                       !getsockname(fd, (struct sockaddr *)&near, &length) &&
                       address_from_socket(&near, own);
    if (fd >= 0)
        close(fd);
    freeaddrinfo(far);
    return found;
}

static int choose_listener(struct setup *setup, struct problem *problem)
{
    struct endpoint endpoint = {.port = NBD_PORT};
    if (!address_towards(setup->file_server, &endpoint.address))
        return problem_set(
            problem, -ENETUNREACH,
            "this machine has no route to %s. Correct --file-server, or give --listen",
            setup->file_server);
    while (endpoint_try(&endpoint) == -EADDRINUSE && endpoint.port < NBD_PORT + PORTS_TRIED)
        endpoint.port++; /* each volume has a server of its own */
    setup->listen = setup_text(setup, "%s", endpoint_format(&endpoint).text);
    return 0;
}

const char *link_psk_file(struct setup *setup)
{
    return variable_option(setup, "SERVE_OPTIONS", "--tls-psk") ?: setup_file(setup, "psk");
}

int link_plan(struct setup *setup, struct problem *problem)
{
    const int error = setup->listen ? 0 : choose_listener(setup, problem);
    if (error)
        return error;
    if (g_str_has_prefix(setup->listen, "0.0.0.0") || g_str_has_prefix(setup->listen, "[::]"))
        return problem_set(problem, -EINVAL,
                           "give --listen the one address at which the file server reaches this "
                           "machine");
    variable_set(setup, "FILE_SERVER", setup->file_server, NULL);
    variable_set_options(setup, "SERVE_OPTIONS", "--(unix|listen|allow|tls-psk)[= ]+\\S+",
                         setup_text(setup, "--listen %s --allow %s --tls-psk %s", setup->listen,
                                    setup->file_server, link_psk_file(setup)),
                         SERVER_UNIT);
    return 0;
}

int link_describe_sshd(struct setup *setup, struct sshd_facts *sshd, struct problem *problem)
{
    const char *settings, *key;
    struct problem cause;
    if (run_program(setup, WORDS("sshd", "-T"), &settings, &cause))
        return problem_set(problem, -ENOENT,
                           "the file server's guard raises alarms here over SSH, but %s. Install "
                           "and start openssh-server, or give --no-guard",
                           cause.text);
    *sshd = (struct sshd_facts){.known_hosts = ""};
    char **lines = g_strsplit(settings, "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *value = strchr(*line, ' ');
        if (!sshd->port && g_str_has_prefix(*line, "port "))
            sshd->port = (int)g_ascii_strtoll(value, NULL, 10);
        if (g_str_has_prefix(*line, "hostkey ") &&
            !run_program(setup, WORDS("ssh-keygen", "-y", "-f", value + 1), &key, NULL))
            sshd->known_hosts = setup_text(setup, "%s* %s\n", sshd->known_hosts, key);
    }
    g_strfreev(lines);
    return *sshd->known_hosts ? 0 : problem_set(problem, -ENOKEY, "sshd has no host key");
}

static int check_link(struct setup *setup, struct problem *problem)
{
    struct endpoint endpoint;
    struct sshd_facts sshd;
    if (!setup->file_server)
        return 0;
    if (unit_is_enabled(setup, ATTACH_UNIT) || unit_is_active(setup, ATTACH_UNIT))
        return problem_set(problem, -EBUSY,
                           "this machine is the file server so far. To end that, which cuts its "
                           "users off, run `systemctl disable --now %s`",
                           unit_instance(setup, ATTACH_UNIT));
    const int error =
        endpoint_parse(setup->listen, NBD_PORT, &endpoint) ? -EINVAL : endpoint_try(&endpoint);
    if (error && (error != -EADDRINUSE || !unit_is_active(setup, SERVER_UNIT)))
        return problem_set(problem, error, "cannot listen on %s: %s. Give another with --listen",
                           setup->listen, error_text(error));
    return setup->guarded ? link_describe_sshd(setup, &sshd, problem) : 0;
}

/* Ends setup's own line, so that a new key puts the old one out. */
static const char *permit_mark(struct setup *setup)
{
    return setup_text(setup, "(redoubt setup %s)", setup->name);
}

static const char *permit_for(struct setup *setup, const char *public_key)
{
    char *volume = g_shell_quote(setup->volume), *program = g_shell_quote(own_program());
    const char *line =
        setup_text(setup, "restrict,from=\"%s\",command=\"%s remote fileserver %s\" %s %s\n",
                   setup->file_server, program, volume, public_key, permit_mark(setup));
    g_free(volume);
    g_free(program);
    return line;
}

/* sshd runs even a forced command through the account's shell. */
static bool account_has_shell(void)
{
    const struct passwd *account = getpwnam(SERVER_ACCOUNT);
    return account && g_str_has_suffix(account->pw_shell, "sh");
}

static bool guard_is_admitted(struct setup *setup)
{
    const char *key = setup_file(setup, "ssh"), *public_key, *admitted;
    return path_exists(key) && !ssh_key_make(setup, key, false, &public_key, NULL) &&
           account_has_shell() && !read_host_file(setup, AUTHORIZED_KEYS, &admitted, NULL) &&
           strstr(admitted, permit_for(setup, public_key));
}

/* As the account itself, which could otherwise have root follow a link in its folder. */
static int admit_guard(struct setup *setup, struct problem *problem)
{
    static const char script[] =
        "set -e; umask 077; cd " SERVER_SSH_FOLDER "; touch authorized_keys\n"
        "{ grep -vF -e \"$1\" authorized_keys || [ $? = 1 ]; printf %s \"$2\"; } "
        ">authorized_keys.new\n"
        "sync authorized_keys.new; mv authorized_keys.new authorized_keys; sync .";
    const char *public_key;
    int error = make_server_ssh_folder(setup, problem)
                    ?: ssh_key_make(setup, setup_file(setup, "ssh"), false, &public_key, problem);
    if (!error && !account_has_shell())
        error =
            run_program(setup, WORDS("usermod", "--shell=/bin/sh", SERVER_ACCOUNT), NULL, problem);
    return error
               ?: run_program(setup,
                              WORDS(AS_SERVER, "sh", "-c", script, "sh", permit_mark(setup),
                                    permit_for(setup, public_key)),
                              NULL, problem);
}

static enum step_state look_at_keys(struct setup *setup, const char **what)
{
    if (!setup->file_server)
        return STEP_UNWANTED;
    *what = setup_text(setup, "make the keys of the file server %s: TLS%s", setup->file_server,
                       setup->guarded ? ", and SSH for its guard" : "");
    return done_if(path_exists(link_psk_file(setup)) &&
                   (!setup->guarded || guard_is_admitted(setup)));
}

static int make_keys(struct setup *setup, struct problem *problem)
{
    const char *file = link_psk_file(setup), *key;
    int error = 0;
    if (!path_exists(file))
        error = unit_outdate(setup, SERVER_UNIT, problem) /* which cuts off the old key */
                    ?: setup_random_key(setup, &key, problem)
                           ?: put_host_file(file, setup_text(setup, "redoubt:%s\n", key),
                                            FOR_SERVER, problem);
    return error || !setup->guarded ? error : admit_guard(setup, problem);
}

const struct setup_step link_keys_step = {
    .roles = STORAGE_HOST, .check = check_link, .look = look_at_keys, .run = make_keys};
