/* SPDX-License-Identifier: BSD-3-Clause */
/* The sheet is docs/guide/recovery.md with this machine's names, and must say the same. */
#include "admin/setup/recovery_sheet.h"

#include "admin/remote/peer.h"
#include "admin/remote/ssh.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "admin/setup/step_bucket.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "volume/location.h"

#include <errno.h>
#include <glib.h>
#include <grp.h>
#include <stdio.h>

#define KEY_BLANK "________________________________________________________________"

static const char *for_shell(struct setup *setup, const char *word)
{
    if (g_regex_match_simple("^[-\\w/.:@=+,]+$", word, G_REGEX_RAW, 0))
        return word;
    char *quoted = g_shell_quote(word);
    word = setup_text(setup, "%s", quoted);
    g_free(quoted);
    return word;
}

/* NULL if none has an address. One that does not work yet counts: this sheet is the one kept. */
static const char *replica_of(struct setup *setup)
{
    const char *address = setup->replica ?: replica_address(setup, policy_replica(setup));
    return *address ? address : NULL;
}

static const char *bucket_of(struct setup *setup)
{
    const char *address = setup->bucket.address ?: replica_address(setup, policy_bucket(setup));
    return *address ? address : NULL;
}

static bool bucket_allows_http(struct setup *setup)
{
    return setup->bucket.allow_http || (policy_bucket(setup) && policy_bucket(setup)->allow_http);
}

static const char *all_replicas(struct setup *setup)
{
    const char *replica = replica_of(setup)
                              ?: policy_replica(setup) ? "see `via` in the policy"
                                                       : NULL;
    if (replica && bucket_of(setup))
        return setup_text(setup, "%s, and %s", replica, bucket_of(setup));
    return replica ?: bucket_of(setup) ?: "NONE";
}

static void put_facts(FILE *out, struct setup *setup, const char *key)
{
    const char *host = g_get_host_name(), *mail = setup->policy.notify.mail;
    const char *file_server = setup->role == BOTH_ROLES ? host : setup->file_server ?: "FILE-SERVER";
    (void)fprintf(out,
                  "REDOUBT RECOVERY SHEET for %s on %s, %.10s\n"
                  "Print it, and lock it up away from this machine.\n\n"
                  "Share     \\\\%s\\%s, from %s\n"
                  "Volume    %s on %s\n"
                  "Replica   %s\n"
                  "Alarms    %s\n\n"
                  "Recovery key, which opens the volume and its replicas:\n  %s\n",
                  setup->name, host, format_time(wall_clock_ms()).text, file_server,
                  setup->share_name, setup->mountpoint, setup->volume, host, all_replicas(setup),
                  *mail                                     ? mail
                  : policy_reaches_somebody(&setup->policy) ? "see the policy"
                                                            : "REACH NOBODY",
                  key ?: KEY_BLANK);
    if (!key)
        (void)fputs(
            "  Copy it from the first sheet. If that is lost, see `redoubt key add --help`.\n",
            out);
}

static void put_boot(FILE *out, struct setup *setup)
{
    (void)fprintf(out,
                  "\nIF THE SERVER WAITS FOR ITS KEY after a boot, give it that or a passphrase:\n"
                  "    redoubt key load %s\n",
                  for_shell(setup, setup->volume));
}

static void put_attack(FILE *out, struct setup *setup)
{
    const char *volume = for_shell(setup, setup->volume), *unit = unit_instance(setup, ATTACH_UNIT);
    const char *mountpoint = for_shell(setup, setup->mountpoint);
    const char *there = setup->role == BOTH_ROLES ? "" : "    # on the file server";
    (void)fprintf(out,
                  "\nAFTER AN ATTACK. Run all as root. Nothing here destroys data.\n"
                  "Take the infected PC off the network. Lock the good snapshots, and read the\n"
                  "timeline, where => marks the last clean one:\n"
                  "    redoubt alarm raise %s 'ransom note seen'\n"
                  "    redoubt recover %s --dry-run\n"
                  "Put back the damaged files. Open some of them, and then end the alarm:\n"
                  "    redoubt restore %s%s\n"
                  "    redoubt alarm acknowledge %s\n"
                  "Or else put everything back:\n"
                  "    systemctl stop %s%s\n"
                  "    redoubt recover %s\n"
                  "    systemctl start %s%s\n",
                  volume, volume, mountpoint, there, volume, unit, there, volume, unit, there);
    if (setup->guarded)
        (void)fprintf(out, "Let the cleaned PC back in:\n    redoubt guard unban %s ADDRESS%s\n",
                      mountpoint, there);
}

static void put_option(FILE *out, struct setup *setup, const char *name, const char *value)
{
    if (value && *value)
        (void)fprintf(out, " \\\n        --%s %s", name, for_shell(setup, value));
}

/* The --directory that leads to the volume's folder. NULL for the usual, and where none does. */
static const char *directory_of(struct setup *setup)
{
    const char *folder = folder_of(setup, setup->volume);
    return strcmp(folder, STATE_FOLDER) != 0 && g_str_has_suffix(folder, "/redoubt")
               ? folder_of(setup, folder)
               : NULL;
}

static const char *key_in_memory(struct setup *setup)
{
    return setup_text(setup, "/run/%s.key", setup->name);
}

static void put_setup_command(FILE *out, struct setup *setup)
{
    const struct notify_settings *notify = &setup->policy.notify;
    const struct group *group = setup->role == BOTH_ROLES ? getgrnam(setup->group) : NULL;
    if (group) /* the files know it by its number */
        (void)fprintf(out, "    groupadd --force --non-unique --gid %u %s\n", group->gr_gid,
                      for_shell(setup, setup->group));
    (void)fprintf(out, "    redoubt setup %s", setup->name);
    put_option(out, setup, "key-file", key_in_memory(setup));
    put_option(out, setup, "unlock", unlock_way_in_use(setup));
    put_option(out, setup, "directory", directory_of(setup));
    put_option(out, setup, "file-server", setup->file_server);
    put_option(out, setup, "replica", replica_of(setup));
    put_option(out, setup, "replica", bucket_of(setup));
    (void)fputs(bucket_allows_http(setup) ? " --allow-http" : "", out);
    if (*notify->mail) {
        put_option(out, setup, "mail", notify->mail);
        put_option(out, setup, "mail-from", notify->mail_from);
        put_option(out, setup, "smtp", notify->smtp);
        put_option(out, setup, "smtp-user", notify->smtp_user);
        put_option(out, setup, "smtp-tls", notify->smtp_tls ? NULL : "no");
        put_option(out, setup, "ca-file", *notify->ca_file ? "YOUR-CA.pem" : NULL);
    }
    (void)fputs(setup->guarded ? "\n" : " --no-guard\n", out);
}

/* The key that added to a replica over SSH cannot read it, and may be an intruder's by now. */
static const char *source_for_reading(struct setup *setup, const char *replica)
{
    if (!address_is_ssh(replica))
        return for_shell(setup, replica);
    const char *authority = replica + strlen(SSH_SCHEME), *path = strchrnul(authority, '/');
    const char *at = memchr(authority, '@', (size_t)(path - authority));
    const char *host = at ? at + 1 : authority;
    return for_shell(setup,
                     setup_text(setup, "ssh://root@%.*s%s", (int)(path - host), host,
                                strlen(path) > 1 && path[1] != '~'
                                    ? path
                                    : setup_text(setup, "/backup/%s" VOLUME_SUFFIX, setup->name)));
}

static void put_bucket_login(FILE *out, struct setup *setup)
{
    (void)fprintf(
        out,
        "The bucket's locks end 30 days after the last copy, unless you chose another "
        "--lock.\n"
        "At its provider, replace its access key, and give the new one like this:\n"
        "    export %s\n"
        "    read -rp 'Key id: ' AWS_ACCESS_KEY_ID && export AWS_ACCESS_KEY_ID\n"
        "    read -rsp 'Secret: ' AWS_SECRET_ACCESS_KEY && export AWS_SECRET_ACCESS_KEY\n",
        bucket_server_variables(setup, bucket_of(setup)));
    if (variable_get(setup, "AWS_CA_BUNDLE", NULL))
        (void)fputs("    export AWS_CA_BUNDLE=YOUR-CA.pem\n", out);
}

static void put_sources(FILE *out, struct setup *setup)
{
    const char *replica = replica_of(setup);
    if (replica && address_is_ssh(replica))
        (void)fputs(
            "Take its line out of authorized_keys on the backup host, which names the replica.\n",
            out);
    else if (replica || !bucket_of(setup))
        (void)fprintf(out, "You need the replica's disk, mounted%s.\n",
                      bucket_of(setup) ? ", or the bucket" : "");
    if (bucket_of(setup))
        put_bucket_login(out, setup);
}

/* With the key, what an intruder has added to the bucket is left out. */
static const char *fetch_from_bucket(struct setup *setup, const char *volume)
{
    return setup_text(setup, "redoubt replicate %s %s --key-file %s%s", bucket_of(setup), volume,
                      key_in_memory(setup), bucket_allows_http(setup) ? " --allow-http" : "");
}

static void put_loss(FILE *out, struct setup *setup)
{
    const char *replica = replica_of(setup), *key = key_in_memory(setup);
    const char *volume = setup_text(setup, "%s" VOLUME_SUFFIX, setup->name);
    const char *folder =
        directory_of(setup) ? for_shell(setup, folder_of(setup, setup->volume)) : STATE_FOLDER;
    (void)fprintf(out, "\nIF %s IS LOST, OR WAS BROKEN INTO\n", g_get_host_name());
    if (!replica && !bucket_of(setup) && !policy_replicates(&setup->policy))
        (void)fprintf(out,
                      "Only a replica helps, so make one now: redoubt setup %s --replica DEST\n",
                      setup->name);
    put_sources(out, setup);
    const char *fetch =
        !replica && bucket_of(setup)
            ? fetch_from_bucket(setup, volume)
            : setup_text(setup, "redoubt replicate %s %s",
                         replica ? source_for_reading(setup, replica) : "REPLICA", volume);
    (void)fprintf(out,
                  "Install Redoubt%s on a new machine. SNAPSHOT is the one marked =>.\n"
                  "    install -d -m 700 %s && cd %s\n"
                  "    (umask 077; set -C; cat >%s)    # type the key, Enter, Ctrl-D\n"
                  "    %s\n"
                  "    redoubt recover %s --dry-run --key-file %s\n"
                  "    redoubt promote %s SNAPSHOT --key-file %s\n",
                  setup->role == BOTH_ROLES ? " and Samba" : "", folder, folder, key, fetch, volume,
                  key, volume, key);
    put_setup_command(out, setup);
    (void)fprintf(out, "    rm %s\n", key);
    if (replica && bucket_of(setup))
        (void)fprintf(
            out,
            "If only the bucket is left, leave the first --replica out, and fetch with\n"
            "`%s`.\n"
            "If the bucket cannot be reached, leave its --replica%s out, and add it later.\n",
            fetch_from_bucket(setup, volume), bucket_allows_http(setup) ? " and --allow-http" : "");
    (void)fprintf(
        out,
        "After a break-in, remove every older passphrase and key file, which rotates the key:\n"
        "`redoubt key list %s`, then `redoubt key remove %s --slot N`.\n",
        volume, volume);
    (void)fputs("Rights that were set from Windows need the old accounts: keep a copy of the file\n"
                "server's /var/lib/samba, /etc/passwd and /etc/group, which no replica has.\n",
                out);
}

static void put_sheet(FILE *out, struct setup *setup, const char *key)
{
    put_facts(out, setup, key);
    put_boot(out, setup);
    put_attack(out, setup);
    put_loss(out, setup);
}

static int keep_copy(struct setup *setup, struct problem *problem)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (out)
        put_sheet(out, setup, NULL);
    if (!out || fclose(out))
        return problem_set(problem, -ENOMEM, "out of memory");
    const char *file = setup_file(setup, "sheet");
    return host_file_holds(setup, file, text) ? 0 : put_host_file(file, text, FOR_ROOT, problem);
}

int recovery_sheet_show(struct setup *setup)
{
    struct problem problem;
    if (!(setup->role & STORAGE_HOST))
        return EXIT_DONE;
    (void)fputc('\n', stderr);
    put_sheet(stdout, setup, setup->recovery_key);
    if (fflush(stdout) || ferror(stdout))
        return fail("cannot write the recovery sheet");
    (void)fputc('\n', stderr);
    if ((setup->recovery_key && reminder_clear(setup, UNSEEN_KEY, &problem)) ||
        keep_copy(setup, &problem))
        return fail("%s", problem.text);
    if (setup->recovery_key)
        (void)fputs(
            "Print this sheet NOW. Its recovery key is shown only once, and is in no file.\n",
            stderr);
    return EXIT_DONE;
}

static void advise_on_users(struct setup *setup)
{
    const char *group = for_shell(setup, setup->group);
    if (!strcmp(setup->group, "root"))
        notice("%s belongs to root's group. Give your users theirs with `chgrp -R`",
               setup->mountpoint);
    else
        (void)fprintf(stderr,
                      "\\\\%s\\%s is ready for the group %s. To give someone an account:\n"
                      "    useradd --groups %s NAME && smbpasswd -a NAME\n",
                      g_get_host_name(), setup->share_name, setup->group, group);
    if (setup->guarded)
        (void)fputs(
            "Tell your users to leave the decoy files alone: a PC that changes one is cut off.\n",
            stderr);
}

void advise_next_steps(struct setup *setup)
{
    const char *name = setup->name;
    if (setup->role & FILE_SERVER)
        advise_on_users(setup);
    if (setup->carried.psk)
        (void)fputs("Delete the file that you carried here, and its copies: it opens the share.\n",
                    stderr);
    if (setup->file_server)
        (void)fprintf(stderr,
                      "Unless you have, carry %s to %s as you would a password, and there run:\n"
                      "    redoubt setup %s --from %s.fileserver\n",
                      setup_file(setup, "fileserver"), setup->file_server, name, name);
    if (setup->role & STORAGE_HOST)
        advise_on_unlocking(setup);
    if ((setup->role & STORAGE_HOST) && !policy_reaches_somebody(&setup->policy))
        notice("warning: an alarm would reach nobody. Run `redoubt setup %s --mail ADDRESS`", name);
    if ((setup->role & STORAGE_HOST) && !policy_replicates(&setup->policy))
        notice("warning: all is lost if this machine is. Run `redoubt setup %s --replica DEST`",
               name);
}
