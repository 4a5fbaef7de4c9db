/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The driver for the kernel's target, LIO, on a loop device over the bridge's file. Its settings
 * are folders in configfs, which the whole host shares, and which outlast us if we are killed.
 */
#include "admin/cli/command.h"
#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/iscsi/target.h"
#include "common/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define FABRIC "target/iscsi"
#define NAME_FACT "lio-name"
#define NO_LIMIT "4294967295"

/* The folders of one target. After a failure, the steps that build it do nothing. */
struct lio_tree {
    int root;
    char *label; /* ours alone: it names the disk, and the link that makes that LUN 1 */
    char *adapter, *disk, *target, *group, *lun, *link, *portal;
    int error;
    struct problem *problem;
};

/* A mount that is attached nowhere, so /sys may be read-only or lack it. */
static int open_configfs(void)
{
    const int context = fsopen("configfs", FSOPEN_CLOEXEC);
    if (context < 0)
        return -1;
    const int root = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0)
                         ? -1
                         : fsmount(context, FSMOUNT_CLOEXEC, 0);
    close(context);
    return root;
}

bool lio_is_available(void)
{
    if (access("/sys/module/iscsi_target_mod", F_OK))
        (void)child_run(WORDS("modprobe", "--quiet", "iscsi_target_mod"), NULL, NULL);
    const int root = access("/dev/loop-control", F_OK) ? -1 : open_configfs();
    if (root < 0)
        return false;
    const bool available = mkdirat(root, FABRIC, 0755) == 0 || errno == EEXIST;
    close(root);
    return available;
}

static void name_target(struct lio_tree *tree, const char *name, const char *portal)
{
    text_set(&tree->target, FABRIC "/%s", name);
    text_set(&tree->group, "%s/tpgt_1", tree->target);
    text_set(&tree->lun, "%s/lun/lun_1", tree->group);
    text_set(&tree->link, "%s/%s", tree->lun, tree->label);
    text_set(&tree->portal, "%s/np/%s", tree->group, portal);
}

static struct lio_tree reach_tree(const struct run_state *state, struct problem *problem)
{
    const struct name_hash hash = hash_names("lio", state->directory);
    AUTO_FREE char *digits = text_format("%.7s", hash.text);
    struct lio_tree tree = {.root = open_configfs(), .problem = problem};
    if (tree.root < 0)
        tree.error = problem_set(problem, -ENODEV, "cannot mount configfs");
    tree.label = text_format("redoubt-%.16s", hash.text);
    tree.adapter = text_format("target/core/iblock_%lu", strtoul(digits, NULL, 16));
    tree.disk = text_format("%s/%s", tree.adapter, tree.label);
    return tree;
}

static int leave_tree(struct lio_tree *tree)
{
    char *texts[] = {tree->label, tree->adapter, tree->disk, tree->target,
                     tree->group, tree->lun,     tree->link, tree->portal};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        free(texts[i]);
    if (tree->root >= 0)
        close(tree->root);
    return tree->error;
}

static void note_failure(struct lio_tree *tree, const char *path)
{
    tree->error = problem_set(tree->problem, -errno,
                              "the kernel's target refused %s: %s. `dmesg` may say why; "
                              "--driver tgt does without it",
                              path, error_text(-errno));
}

static bool exists(const struct lio_tree *tree, const char *path)
{
    return faccessat(tree->root, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void make(struct lio_tree *tree, const char *folder)
{
    if (!tree->error && mkdirat(tree->root, folder, 0755))
        note_failure(tree, folder);
}

/* Not file_write, which would leave a copy of a secret in its buffer. */
static void set(struct lio_tree *tree, const char *folder, const char *name, const char *value)
{
    if (tree->error)
        return;
    AUTO_FREE char *path = text_format("%s/%s", folder, name);
    const int fd = openat(tree->root, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, value, strlen(value)) < 0)
        note_failure(tree, path);
    if (fd >= 0)
        close(fd);
}

/* LIO fails every reservation unless it can note it there, though it is not to outlast us. */
static void make_reservation_folder(const struct lio_tree *tree)
{
    AUTO_FREE char *root = read_fact("/proc/self/fd/%d/target/dbroot", tree->root);
    AUTO_FREE char *folder = text_format("%s/pr", g_strchomp(root));
    if (*root && g_mkdir_with_parents(folder, 0755))
        notice("cannot make %s: %s. SCSI reservations will fail", folder, error_text(-errno));
}

static void make_disk(struct lio_tree *tree, const struct target *target, const char *device)
{
    static const char *const settings[][2] = {
        {"wwn/vendor_id", "Redoubt"},
        {"wwn/product_id", "Volume"},
        {"wwn/revision", "0001"},
        {"attrib/emulate_tpu", "1"},
        {"attrib/emulate_tpws", "1"},
        {"attrib/emulate_3pc", "0"}, /* copying between disks, and we have one */
        {"attrib/max_unmap_lba_count", NO_LIMIT},
        {"attrib/max_unmap_block_desc_count", "256"},
        {"attrib/max_write_same_len", NO_LIMIT},
        {"attrib/unmap_granularity", "8"},
    };
    AUTO_FREE char *control = text_format("udev_path=%s,readonly=%d", device, target->read_only);
    make(tree, tree->adapter);
    make(tree, tree->disk);
    set(tree, tree->disk, "control", control);
    set(tree, tree->disk, "udev_path", device);
    set(tree, tree->disk, "enable", "1");
    set(tree, tree->disk, "wwn/vpd_unit_serial", target->serial_number.text);
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        set(tree, tree->disk, settings[i][0], settings[i][1]);
}

static void make_lun(struct lio_tree *tree)
{
    AUTO_FREE char *disk = text_format("/proc/self/fd/%d/%s", tree->root, tree->disk);
    make(tree, tree->group);
    make(tree, tree->lun);
    if (!tree->error && symlinkat(disk, tree->root, tree->link))
        note_failure(tree, tree->link);
    set(tree, tree->lun, "alua_tg_pt_gp", "NULL"); /* there are no groups of ports to choose from */
}

/* The kernel shows these only to root. */
static void require_chap(struct lio_tree *tree, const struct chap *chap)
{
    set(tree, tree->group, "auth/userid", chap->initiator.user);
    set(tree, tree->group, "auth/password", chap->initiator.secret);
    if (!chap->target.user[0])
        return;
    set(tree, tree->group, "auth/userid_mutual", chap->target.user);
    set(tree, tree->group, "auth/password_mutual", chap->target.secret);
}

static void make_portal(struct lio_tree *tree, const struct target *target)
{
    set(tree, tree->group, "attrib/authentication", target->chap ? "1" : "0");
    if (target->chap)
        require_chap(tree, target->chap);
    set(tree, tree->group, "attrib/generate_node_acls", "1"); /* the door has the list */
    set(tree, tree->group, "attrib/demo_mode_write_protect", target->read_only ? "1" : "0");
    set(tree, tree->group, "param/HeaderDigest", "None");
    set(tree, tree->group, "param/DataDigest", "None");
    set(tree, tree->group, "param/TargetAlias", "Redoubt");
    make(tree, tree->portal);
    set(tree, tree->group, "enable", "1");
}

/* A name that the kernel has already is somebody else's. Initiators never see the other one. */
static void make_target(struct lio_tree *tree, const struct run_state *state, struct target *target)
{
    const struct address_text portal = endpoint_format(&target->portal);
    text_set(&target->inner_name, "%s", target->iqn);
    for (char *letter = target->inner_name; *letter; letter++)
        *letter = g_ascii_tolower(*letter);
    name_target(tree, target->inner_name, portal.text);
    if (exists(tree, tree->target))
        text_set(&target->inner_name, "iqn.2026-01.invalid:%s", tree->label);
    name_target(tree, target->inner_name, portal.text);
    if (!tree->error)
        tree->error = state_put(state, NAME_FACT, target->inner_name, tree->problem);
    make(tree, tree->target);
    if (tree->error)
        state_forget(state, NAME_FACT);
}

static bool reads_as_unset(const struct chap_account *account)
{
    return g_str_has_prefix(account->user, "NULL") || g_str_has_prefix(account->secret, "NULL");
}

static int lio_start(const struct run_state *state, struct target *target, struct problem *problem)
{
    const struct chap *chap = target->chap;
    if (chap && (reads_as_unset(&chap->initiator) || reads_as_unset(&chap->target)))
        return problem_set(problem, -EINVAL,
                           "the kernel's target takes no CHAP user or secret that starts with "
                           "NULL. Choose another");
    const int loop = device_connect(state, &(struct bridge_plan){0}, problem);
    if (loop < 0)
        return loop;
    target->device = loop;
    AUTO_FREE char *device = device_path(state);
    struct lio_tree tree = reach_tree(state, problem);
    if (!tree.error)
        tree.error =
            state_put(state, LIO_PORTAL_FACT, endpoint_format(&target->portal).text, problem);
    make_reservation_folder(&tree);
    make_disk(&tree, target, device);
    make_target(&tree, state, target);
    make_lun(&tree);
    make_portal(&tree, target);
    return leave_tree(&tree);
}

/* LIO asks the device for its size each time. */
static int lio_grow(const struct run_state *state, struct target *target, struct problem *problem)
{
    (void)target;
    return device_grow(state, bridge_status(state).size, problem);
}

/* `targetctl restore` and `targetctl clear` remove every target, ours included. */
static bool lio_runs(const struct run_state *state)
{
    AUTO_FREE char *portal = state_get(state, LIO_PORTAL_FACT);
    AUTO_FREE char *name = state_get(state, NAME_FACT);
    struct lio_tree tree = reach_tree(state, NULL);
    name_target(&tree, name, portal);
    const bool is_there = tree.error || (exists(&tree, tree.link) && exists(&tree, tree.portal));
    (void)leave_tree(&tree);
    return is_there;
}

static void remove_folder(const struct lio_tree *tree, const char *folder)
{
    (void)unlinkat(tree->root, folder, AT_REMOVEDIR);
}

/* Without our link it is half made, or has been made anew by another; then only empty parts go. */
static void remove_target(struct lio_tree *tree)
{
    if (exists(tree, tree->link)) {
        set(tree, tree->group, "enable", "0");
        remove_folder(tree, tree->portal);
        (void)unlinkat(tree->root, tree->link, 0);
    }
    remove_folder(tree, tree->lun);
    remove_folder(tree, tree->group);
    remove_folder(tree, tree->target);
}

static void lio_stop(const struct run_state *state)
{
    AUTO_FREE char *portal = state_get(state, LIO_PORTAL_FACT);
    AUTO_FREE char *name = state_get(state, NAME_FACT);
    if (!portal[0])
        return;
    struct lio_tree tree = reach_tree(state, NULL);
    name_target(&tree, name, portal);
    if (name[0])
        remove_target(&tree);
    remove_folder(&tree, tree.disk);
    remove_folder(&tree, tree.adapter);
    if (exists(&tree, tree.disk))
        notice("cannot remove %s from configfs: another target may have taken it as a LUN",
               tree.disk);
    (void)leave_tree(&tree);
    state_forget(state, NAME_FACT);
    state_forget(state, LIO_PORTAL_FACT);
}

const struct target_driver lio_driver = {
    .name = "LIO", .start = lio_start, .grow = lio_grow, .runs = lio_runs, .stop = lio_stop};
