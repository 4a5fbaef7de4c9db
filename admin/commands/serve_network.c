/* SPDX-License-Identifier: BSD-3-Clause */
/* Where `redoubt serve` listens, and for whom: TLS, allowed addresses and shared volumes. */
#include "admin/commands/cmd_serve.h"
#include "common/address.h"
#include "common/hex.h"
#include "common/name.h"
#include "common/psk.h"
#include "common/systemd_notify.h"
#include "crypto/hash.h"
#include "volume/location.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NBD_PORT 10809
#define PSK_USER "redoubt"
#define PSK_BYTES ((size_t)32)

const struct command_option serve_network_options[] = {
    {"unix", OPTION_TEXT, "SOCKET", "listen on this Unix socket"},
    {"listen", OPTION_TEXT, "HOST:PORT", "listen on TCP; beyond loopback this needs TLS"},
    {"tls-psk", OPTION_TEXT, "FILE", "require TLS with a pre-shared key from FILE"},
    {"generate-psk", OPTION_FLAG, NULL, "create the file of --tls-psk if it does not exist"},
    {"tls-certificates", OPTION_TEXT, "DIR", "require TLS, and a client certificate from DIR's CA"},
    {"insecure", OPTION_FLAG, NULL, "listen beyond loopback without TLS"},
    {"allow", OPTION_TEXTS, "[VOLUME=]ADDRESS", "admit only these addresses or networks"},
    {"shared", OPTION_TEXTS, "VOLUME", "let several hosts write to VOLUME at once"},
    {"offer-clones", OPTION_FLAG, NULL, "offer clones over TCP too"},
    {0},
};

/* Leaves an existing file alone: clients hold copies of it. */
static int generate_psk(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EEXIST ? 0 : -errno;

    uint8_t key[PSK_BYTES] = {0};
    char line[sizeof PSK_USER + 2 * PSK_BYTES + 1] = PSK_USER ":";
    int error = random_bytes(key, sizeof key);
    hex_encode(key, sizeof key, line + sizeof PSK_USER);
    line[sizeof line - 1] = '\n';
    errno = ENOSPC; /* for a short write */
    if (!error && (write(fd, line, sizeof line) != sizeof line || fsync(fd)))
        error = -errno;
    explicit_bzero(key, sizeof key);
    explicit_bzero(line, sizeof line);
    close(fd);
    if (error)
        unlink(path);
    else
        notice("wrote a new key to %s; copy it to each client, privately", path);
    return error;
}

static int plan_psk(struct invocation *invocation, struct serve_plan *plan,
                    struct psk_summary *keys)
{
    const char *path = option_text(invocation, "tls-psk");
    int error = option_given(invocation, "generate-psk") ? generate_psk(path) : 0;
    if (error)
        return fail("cannot create %s: %s", path, error_text(error));
    words_add(&plan->server_arguments, "--tls=require");
    words_add(&plan->server_arguments, "--tls-psk=%s", path);
    words_add(&plan->plugin_arguments, "tls-psk=%s", path);
    plan->psk_file = absolute_path(path);

    struct problem problem;
    error = psk_check_for_server(path, keys, &problem);
    if (error)
        return fail("%s%s", problem.text, error == -ENOENT ? ". --generate-psk creates a key" : "");
    if (keys->exposed)
        notice("every user of this host can read the key in %s: chmod 600 it", path);
    return EXIT_DONE;
}

static int plan_certificates(const char *directory, struct serve_plan *plan)
{
    for (const char *const *name = WORDS("ca-cert.pem", "server-cert.pem", "server-key.pem"); *name;
         name++) {
        struct words path = {0};
        words_add(&path, "%s/%s", directory, *name);
        int error = access(path.list[0], R_OK) ? -errno : 0;
        words_free(&path);
        if (error)
            return fail("cannot read %s in %s: %s. --tls-certificates needs ca-cert.pem, "
                        "server-cert.pem and server-key.pem",
                        *name, directory, error_text(error));
    }
    /* Without the last, anybody could connect, merely in private. */
    words_add(&plan->server_arguments, "--tls=require");
    words_add(&plan->server_arguments, "--tls-certificates=%s", directory);
    words_add(&plan->server_arguments, "--tls-verify-peer");
    plan->certificates = true;
    return EXIT_DONE;
}

/* The export that a rule names, or NULL after complaining: a misspelt one would stay open. */
static const char *find_served(struct invocation *invocation, const struct serve_plan *plan,
                               const char *name, size_t length)
{
    char typed[NAME_SPELLING_BYTES];
    (void)snprintf(typed, sizeof typed, "%.*s", (int)length, name);
    const char *export = name_among(plan->exports.list, plan->exports.count, typed);
    if (!export)
        fail_usage(invocation, "no volume \"%s\" is served here: give its file name without .rdbt",
                   typed);
    return export;
}

static bool has_own_rule(struct invocation *invocation, const struct serve_plan *plan,
                         const char *export)
{
    const char *rule;
    for (size_t i = 0; (rule = option_text_at(invocation, "allow", i)); i++) {
        const char *equals = strrchr(rule, '=');
        if (equals && find_served(invocation, plan, rule, (size_t)(equals - rule)) == export)
            return true;
    }
    return false;
}

/* nbdkit does not say whose key a client used, so only addresses can keep clients apart. */
static int require_own_rules(struct invocation *invocation, const struct serve_plan *plan,
                             const char *credential)
{
    for (size_t i = 0; plan->exports.count > 1 && i < plan->exports.count; i++) {
        const char *export = plan->exports.list[i];
        if (!has_own_rule(invocation, plan, export))
            return fail_usage(invocation,
                              "every client's %s would open %s, since several volumes share this "
                              "listener. Give each volume a rule, as in --allow %s=ADDRESS, or a "
                              "server of its own",
                              credential, export, export);
    }
    return EXIT_DONE;
}

static int plan_listener(struct invocation *invocation, struct serve_plan *plan)
{
    const char *where = option_text(invocation, "listen");
    const char *certificates = option_text(invocation, "tls-certificates");
    bool psk = option_given(invocation, "tls-psk");
    struct endpoint endpoint;
    const char *wrong = endpoint_parse(where, NBD_PORT, &endpoint);
    if (wrong)
        return fail_usage(invocation, "--listen %s: %s", where, wrong);
    if (!psk && !certificates && !address_is_loopback(&endpoint.address) &&
        !option_given(invocation, "insecure"))
        return fail_usage(invocation,
                          "without TLS, anybody who reaches %s can read and overwrite the volume. "
                          "Add --tls-psk FILE --generate-psk, or --insecure on a trusted network",
                          where);

    struct psk_summary keys = {0};
    int status = EXIT_DONE;
    if (psk)
        status = plan_psk(invocation, plan, &keys);
    else if (certificates)
        status = plan_certificates(certificates, plan);
    else
        words_add(&plan->server_arguments, "--tls=off");
    if (!status && (certificates || keys.keys > 1))
        status = require_own_rules(invocation, plan, psk ? "key" : "certificate");
    if (status)
        return status;

    words_add(&plan->server_arguments, "--ipaddr=%s", address_format(&endpoint.address).text);
    words_add(&plan->server_arguments, "--port=%u", endpoint.port);
    if (asprintf(&plan->network_uri, "%s://%s%s%s", psk || certificates ? "nbds" : "nbd",
                 keys.first_user, psk ? "@" : "", endpoint_format(&endpoint).text) < 0) {
        plan->network_uri = NULL;
        return fail("out of memory");
    }
    return EXIT_DONE;
}

static int plan_allowed(struct invocation *invocation, struct serve_plan *plan)
{
    const char *rule;
    for (size_t i = 0; (rule = option_text_at(invocation, "allow", i)); i++) {
        const char *equals = strrchr(rule, '=');
        struct address_range range;
        const char *wrong = address_range_parse(equals ? equals + 1 : rule, &range);
        if (wrong)
            return fail_usage(invocation, "--allow %s: %s", rule, wrong);
        if (equals && !find_served(invocation, plan, rule, (size_t)(equals - rule)))
            return EXIT_USAGE;
        words_add(&plan->plugin_arguments, "client=%s", rule);
    }
    return EXIT_DONE;
}

static int plan_shared(struct invocation *invocation, struct serve_plan *plan)
{
    const char *volume;
    for (size_t i = 0; (volume = option_text_at(invocation, "shared", i)); i++) {
        if (!find_served(invocation, plan, volume, strlen(volume)))
            return EXIT_USAGE;
        words_add(&plan->plugin_arguments, "shared=%s", volume);
    }
    return EXIT_DONE;
}

static int check_combination(struct invocation *invocation)
{
    bool tcp = option_given(invocation, "listen");
    if (tcp && option_given(invocation, "unix"))
        return fail_usage(invocation, "choose one of --unix and --listen");
    if (option_given(invocation, "tls-psk") && option_given(invocation, "tls-certificates"))
        return fail_usage(invocation, "choose one of --tls-psk and --tls-certificates");
    if (option_given(invocation, "generate-psk") && !option_given(invocation, "tls-psk"))
        return fail_usage(invocation, "--generate-psk needs --tls-psk FILE, to put the key in");
    for (const char *const *name = WORDS("tls-psk", "tls-certificates", "allow"); *name; name++)
        if (!tcp && option_given(invocation, *name))
            return fail_usage(invocation, "--%s needs --listen HOST:PORT", *name);
    return EXIT_DONE;
}

int serve_network_plan(struct invocation *invocation, struct serve_plan *plan)
{
    int status = check_combination(invocation);
    if (!status)
        status = plan_allowed(invocation, plan);
    if (!status)
        status = plan_shared(invocation, plan);
    if (status)
        return status;
    if (option_given(invocation, "offer-clones"))
        words_add(&plan->plugin_arguments, "offer-clones=true");
    if (option_given(invocation, "listen"))
        return plan_listener(invocation, plan);

    const char *socket_path = option_text(invocation, "unix");
    if (socket_path && !(plan->unix_socket = strdup(socket_path)))
        return fail("out of memory");
    return EXIT_DONE;
}

void serve_network_ready(const struct serve_plan *plan)
{
    (void)plan;
    notify_ready();
}
