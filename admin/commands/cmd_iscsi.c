/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt iscsi: what the target is to be. */
#include "admin/fileserver/iscsi/target_run.h"
#include "crypto/secret.h"

#include <string.h>

#define ISCSI_PORT 3260

static const struct command_option options[] = {
    {"listen", OPTION_TEXT, "HOST:PORT", "the portal; beyond loopback this needs CHAP"},
    {"iqn", OPTION_TEXT, "IQN", "the target's name"},
    {"chap-file", OPTION_TEXT, "FILE", "user and secret; target-user and target-secret for mutual"},
    {"allow", OPTION_TEXTS, "ADDRESS|IQN", "admit only initiators that match one of these"},
    {"insecure", OPTION_FLAG, NULL, "listen beyond loopback without CHAP"},
    {"shared", OPTION_FLAG, NULL, "let several hosts write at once, for a cluster filesystem"},
    {"driver", OPTION_TEXT, "lio|tgt", "insist on the kernel's target, or on tgtd"},
    {0},
};

static bool is_iscsi_name(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyz0123456789.:-";
    size_t length = strlen(name);
    if (length <= 4 || length > TARGET_NAME_MAX)
        return false;
    if (!strncmp(name, "eui.", 4) || !strncmp(name, "naa.", 4))
        return strspn(name + 4, "0123456789abcdefABCDEF") == length - 4;
    return !strncmp(name, "iqn.", 4) && strspn(name, allowed) == length;
}

static int read_allowed(struct invocation *invocation, struct target *target)
{
    const char *rule;
    for (size_t i = 0; (rule = option_text_at(invocation, "allow", i)); i++) {
        struct address_range range;
        if (is_iscsi_name(rule))
            words_add(&target->names, "%s", rule);
        else if (!address_range_parse(rule, &range))
            words_add(&target->addresses, "%s", address_range_format(&range).text);
        else
            return fail_usage(invocation,
                              "--allow %s: give an address, a network such as 192.0.2.0/24, or an "
                              "initiator's name in lower case",
                              rule);
    }
    return EXIT_DONE;
}

static int read_target(struct invocation *invocation, struct target *target)
{
    const char *where = option_text(invocation, "listen");
    target->iqn = option_text(invocation, "iqn");
    if (!where || !target->iqn)
        return fail_usage(invocation, "--listen and --iqn are both needed");
    if (!is_iscsi_name(target->iqn))
        return fail_usage(invocation,
                          "--iqn %s: write a name like iqn.2026-01.org.example:office, in lower "
                          "case letters, digits, dots, colons and hyphens",
                          target->iqn);
    const char *wrong = endpoint_parse(where, ISCSI_PORT, &target->portal);
    if (wrong)
        return fail_usage(invocation, "--listen %s: %s", where, wrong);
    if (!address_is_loopback(&target->portal.address) && !option_given(invocation, "chap-file") &&
        !option_given(invocation, "insecure"))
        return fail_usage(invocation,
                          "without CHAP, anybody who reaches %s can read and overwrite the disk. "
                          "Add --chap-file FILE, or --insecure on a trusted network",
                          where);
    return read_allowed(invocation, target);
}

static int choose_driver(struct invocation *invocation, struct target *target)
{
    const char *name = option_text(invocation, "driver");
    if (name && !strcmp(name, "lio"))
        target->driver = &lio_driver;
    else if (name && !strcmp(name, "tgt"))
        target->driver = &tgt_driver;
    else if (name)
        return fail_usage(invocation, "--driver takes lio or tgt, not \"%s\"", name);
    return EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    const char *chap_file = option_text(invocation, "chap-file");
    struct target target = {.shared = option_given(invocation, "shared"), .device = -1};
    struct bridge_plan plan;
    struct chap *chap = NULL;
    AUTO_FREE char *uri = NULL;
    struct problem problem;
    int status = read_target(invocation, &target);
    if (!status)
        status = choose_driver(invocation, &target);
    if (!status && chap_file && chap_read(chap_file, &chap, &problem))
        status = fail("%s", problem.text);
    if (!status)
        status = bridge_plan_from(invocation, &uri, &plan);
    if (!status) {
        plan.supervised = true;
        target.chap = chap;
        status = target_run(&plan, &target);
    }
    secret_free(chap);
    words_free(&target.addresses);
    words_free(&target.names);
    return status;
}

static const struct command iscsi = {
    .name = "iscsi",
    .operands = "URI",
    .group = GROUP_FILE_SERVER,
    .summary = "Export a volume or a snapshot as an iSCSI disk",
    .details =
        "Stays in the foreground, with the disk as LUN 1. Uses the kernel's LIO target where "
        "there is one, else a private tgtd, which has no UNMAP. One host may write. If the "
        "NBD server restarts or the volume is full, commands wait and no write is lost. "
        "After a rollback, another client's write, or an outage longer than --reconnect, "
        "every command fails until this is started again. iSCSI is not encrypted. Needs root.",
    .example = "redoubt iscsi nbd://localhost/office --listen 192.0.2.5:3260 "
               "--iqn iqn.2026-01.org.example:office --chap-file office.chap",
    .options = {options, bridge_options},
    .run = run,
};
COMMAND(iscsi)
