/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one file that goes from the storage host to a separate file server. It is a JSON object, and
 * holds the keys of the link but not that of the volume.
 */
#include "admin/fileserver/relay/export.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "admin/setup/step_link.h"
#include "admin/setup/wishes.h"
#include "common/address.h"
#include "common/heap_text.h"
#include "common/lines.h"
#include "common/members.h"
#include "common/psk.h"
#include "volume/location.h"

#include <errno.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CARRY_FORMAT 1
#define CARRY_BYTES_MAX 32768

static int add_guard(struct setup *setup, json_t *carried, struct problem *problem)
{
    struct sshd_facts sshd;
    const char *key;
    const int error = link_describe_sshd(setup, &sshd, problem)
                          ?: read_host_file(setup, setup_file(setup, "ssh"), &key, problem);
    if (!error)
        json_object_set_new(carried, "guard",
                            json_pack("{s:i, s:s, s:s}", "port", sshd.port, "key", key,
                                      "known_hosts", sshd.known_hosts));
    return error;
}

static int compose(struct setup *setup, const char **text, struct problem *problem)
{
    const char *psk;
    struct psk_summary keys;
    int error = psk_check_for_server(link_psk_file(setup), &keys, problem)
                    ?: read_host_file(setup, link_psk_file(setup), &psk, problem);
    if (error)
        return error;
    if (keys.keys > 1)
        return problem_set(problem, -EINVAL, "%s has the keys of other machines too",
                           link_psk_file(setup));
    json_t *carried = json_pack("{s:i, s:s, s:s, s:s, s:s, s:s}", "redoubt_setup", CARRY_FORMAT,
                                "name", setup->name, "server", setup->listen, "group", setup->group,
                                "user", keys.first_user, "psk", psk);
    if (carried && setup->guarded)
        error = add_guard(setup, carried, problem);
    AUTO_FREE char *dumped = json_dumps(carried, JSON_INDENT(2));
    json_decref(carried);
    *text = setup_text(setup, "%s\n", dumped ?: "");
    return dumped ? error : problem_set(problem, -EILSEQ, "a name or a key is not UTF-8");
}

static enum step_state look_at_file(struct setup *setup, const char **what)
{
    const char *file = setup_file(setup, "fileserver"), *text = "";
    if (!setup->file_server)
        return STEP_UNWANTED;
    *what = setup_text(setup, "write %s, to carry to the file server", file);
    return done_if(!compose(setup, &text, NULL) && host_file_holds(setup, file, text));
}

static int write_file(struct setup *setup, struct problem *problem)
{
    const char *text = "";
    const int error = compose(setup, &text, problem);
    return error ?: put_host_file(setup_file(setup, "fileserver"), text, FOR_ROOT, problem);
}

const struct setup_step carry_file_step = {
    .roles = STORAGE_HOST, .look = look_at_file, .run = write_file};

static const char *uri_with(struct setup *setup, const char *psk_file)
{
    return setup_text(setup, "nbds://%s@%s/?tls-psk-file=%s", setup->carried.user,
                      setup->carried.server, psk_file);
}

static void adopt_guard(struct setup *setup, const json_t *guard, const char *host)
{
    setup->carried.ssh_key = setup_text(setup, "%s", member_text(guard, "key"));
    setup->carried.known_hosts = setup_text(setup, "%s", member_text(guard, "known_hosts"));
    variable_set(setup, "VOLUME",
                 setup_text(setup, "ssh://" SERVER_ACCOUNT "@%s:%u", host,
                            (uint16_t)member_number(guard, "port")),
                 GUARD_UNIT);
    variable_set_options(setup, "GUARD_OPTIONS",
                         "--ssh-option[= ]+(IdentityFile|UserKnownHostsFile|UpdateHostKeys)=\\S+",
                         setup_text(setup,
                                    "--ssh-option IdentityFile=%s --ssh-option "
                                    "UserKnownHostsFile=%s --ssh-option UpdateHostKeys=no",
                                    setup_file(setup, "ssh"), setup_file(setup, "known_hosts")),
                         GUARD_UNIT);
}

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

/* NULL, or what is wrong with it. */
static const char *adopt(struct setup *setup, const json_t *carried)
{
    const char *server = member_text(carried, "server"), *group = member_text(carried, "group");
    const char *name = member_text(carried, "name"), *user = member_text(carried, "user");
    if (member_number(carried, "redoubt_setup") > CARRY_FORMAT)
        return "it is from a later release; upgrade this machine";
    if (!matches("^(\\[[0-9a-f:.]+\\]|[-.\\w]+):\\d+$", server) || !matches("^[-.\\w]+$", name) ||
        !matches("^[-.\\w]+$", user))
        return "it is damaged, or not the file that `redoubt setup --file-server` wrote";
    if (strcmp(name, setup->name) != 0)
        return setup_text(setup, "it is for the share %s", name);
    if (!variable_get(setup, "GROUP", NULL) && !group_name_fault(group))
        variable_set(setup, "GROUP", group, NULL);
    setup->carried.server = setup_text(setup, "%s", server);
    setup->carried.user = setup_text(setup, "%s", user);
    setup->carried.psk = setup_text(setup, "%s", member_text(carried, "psk"));
    variable_set(setup, "URI", uri_with(setup, setup_file(setup, "psk")), ATTACH_UNIT);
    const json_t *guard = json_object_get(carried, "guard");
    if (guard)
        adopt_guard(setup, guard,
                    setup_text(setup, "%.*s", (int)(strrchr(server, ':') - server), server));
    else
        variable_set(setup, "GUARD", "no", NULL);
    return NULL;
}

int carry_file_read(struct setup *setup, const char *path, struct problem *problem)
{
    char buffer[CARRY_BYTES_MAX];
    struct lines lines;
    const int error = lines_read(path, buffer, sizeof buffer, &lines, problem);
    if (error)
        return error;
    json_t *carried = json_loads(lines.rest, 0, NULL);
    explicit_bzero(buffer, sizeof buffer);
    const char *fault = adopt(setup, carried);
    json_decref(carried);
    return fault ? problem_set(problem, -EINVAL, "cannot use %s: %s", path, fault) : 0;
}

static int reach_server(const char *uri, struct problem *problem)
{
    struct nbd_handle *nbd = NULL;
    const int error = export_connect(&(struct export_address){.uri = uri}, &nbd, problem);
    if (!error)
        export_disconnect(nbd);
    return error;
}

static int check_storage_host(struct setup *setup, struct problem *problem)
{
    if (!setup->carried.psk)
        return 0;
    struct problem cause = {"out of memory"};
    const int fd = memfd_create("psk", MFD_CLOEXEC);
    const int error =
        fd < 0 || dprintf(fd, "%s", setup->carried.psk) < 0
            ? -ENOMEM
            : reach_server(uri_with(setup, setup_text(setup, "/proc/self/fd/%d", fd)), &cause);
    if (fd >= 0)
        close(fd);
    if (!error)
        return 0;
    return problem_set(problem, error,
                       "cannot reach the storage host at %s: %s. Its firewall must let that port "
                       "through, and its --file-server must be this machine's address",
                       setup->carried.server, cause.text);
}

struct carried_key {
    const char *ending, *text, *unit;
};

#define CARRIED_KEYS(setup)                                                                        \
    {                                                                                              \
        {"psk", (setup)->carried.psk, ATTACH_UNIT}, {"ssh", (setup)->carried.ssh_key, GUARD_UNIT}, \
            {"known_hosts", (setup)->carried.known_hosts, GUARD_UNIT},                             \
    }

static bool is_stored(struct setup *setup, const struct carried_key *key)
{
    return !key->text || host_file_holds(setup, setup_file(setup, key->ending), key->text);
}

static enum step_state look_at_keys(struct setup *setup, const char **what)
{
    const struct carried_key keys[] = CARRIED_KEYS(setup);
    if (!setup->carried.psk)
        return STEP_UNWANTED;
    *what = setup_text(setup, "store the keys for the storage host %s", setup->carried.server);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (!is_stored(setup, &keys[i]))
            return STEP_TO_DO;
    return STEP_DONE;
}

static int store_keys(struct setup *setup, struct problem *problem)
{
    const struct carried_key keys[] = CARRIED_KEYS(setup);
    int error = 0;
    for (size_t i = 0; !error && i < G_N_ELEMENTS(keys); i++)
        if (!is_stored(setup, &keys[i]))
            error = unit_outdate(setup, keys[i].unit, problem)
                        ?: put_host_file(setup_file(setup, keys[i].ending), keys[i].text, FOR_ROOT,
                                         problem);
    return error;
}

const struct setup_step carried_keys_step = {
    .roles = FILE_SERVER, .check = check_storage_host, .look = look_at_keys, .run = store_keys};
