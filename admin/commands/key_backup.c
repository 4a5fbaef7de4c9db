/* SPDX-License-Identifier: BSD-3-Clause */
/* `redoubt key backup` and `restore`: the key slots in a file of their own. */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_key.h"
#include "common/bytes.h"
#include "common/files.h"
#include "common/hex.h"
#include "common/units.h"
#include "crypto/key_table.h"
#include "volume/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define BACKUP_MAGIC "RDBTKEYS"
#define BACKUP_LABEL "redoubt key backup"
#define BACKUP_VERSION 1

/* As stored; see docs/internals/format-crypto.md. */
struct backup {
    char magic[sizeof BACKUP_MAGIC - 1];
    uint8_t version[4];
    uint8_t reserved[4];
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint8_t slots[KEYSLOT_COUNT][KEYSLOT_BYTES];
    uint8_t hash[HASH_BYTES];
};

static void hash_backup(const struct backup *backup, uint8_t hash[HASH_BYTES])
{
    hash_labelled(BACKUP_LABEL, backup, offsetof(struct backup, hash), hash);
}

static int write_backup(int fd, const struct backup *backup)
{
    for (size_t done = 0; done < sizeof *backup;) {
        ssize_t written = write(fd, (const uint8_t *)backup + done, sizeof *backup - done);
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    /* A pipe cannot be synced. */
    return fsync(fd) == 0 || errno == EINVAL ? 0 : -errno;
}

static int save_to_output(const struct backup *backup)
{
    int error = write_backup(STDOUT_FILENO, backup);
    return error ? fail("cannot write the backup: %s", error_text(error)) : EXIT_DONE;
}

static int save_to_file(const char *path, const struct backup *backup)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return fail("%s already exists; give the backup a new name", path);
    if (fd < 0)
        return fail("cannot create %s: %s", path, error_text(-errno));
    int error = write_backup(fd, backup);
    if (close(fd) != 0 && !error)
        error = -errno;
    /* The disk may be unplugged next. A directory that cannot be read cannot be synced. */
    if (!error && (error = sync_directory_of(path)) == -EACCES)
        error = 0;
    if (!error)
        return EXIT_DONE;
    unlink(path);
    return fail("cannot write %s: %s", path, error_text(error));
}

static int report(const struct invocation *invocation, const struct backup *backup,
                  const struct keyslots *slots, const char *verb)
{
    unsigned count = keyslots_usable(slots);
    if (!invocation->json) {
        printf("%s %u key slot%s.\n", verb, count, count == 1 ? "" : "s");
        return EXIT_DONE;
    }
    json_t *result =
        json_pack("{s:s, s:i}", "id", format_id(backup->volume_id).text, "slots", count);
    return print_result(invocation, result, NULL);
}

static int back_up(struct invocation *invocation, struct volume_keys *keys)
{
    struct backup backup = {.magic = BACKUP_MAGIC};
    const struct keyslots *slots = &keys->label.keyslots[0];
    int status = keys_check_readable(keys);
    if (status != EXIT_DONE)
        return status;
    if (keyslots_usable(slots) == 0)
        return fail("there is no key slot to back up; a replica gets them with its first snapshot");
    put_le32(backup.version, BACKUP_VERSION);
    memcpy(backup.volume_id, keys->label.id, VOLUME_ID_BYTES);
    memcpy(backup.slots, slots->slot, sizeof backup.slots);
    hash_backup(&backup, backup.hash);

    const char *path = invocation->operands[1];
    if (strcmp(path, "-") == 0)
        return save_to_output(&backup);
    status = save_to_file(path, &backup);
    return status == EXIT_DONE ? report(invocation, &backup, slots, "Saved") : status;
}

static int check_backup(const char *path, const struct backup *backup, bool whole)
{
    if (memcmp(backup->magic, BACKUP_MAGIC, sizeof backup->magic) != 0)
        return fail("%s is not a key backup; give a file that `redoubt key backup` wrote", path);
    if (get_le32(backup->version) > BACKUP_VERSION)
        return fail("%s is a key backup of version %" PRIu32 "; restore it with a newer Redoubt",
                    path, get_le32(backup->version));
    uint8_t hash[HASH_BYTES];
    hash_backup(backup, hash);
    if (!whole || !hash_equal(hash, backup->hash))
        return fail("the key backup %s is damaged; try another copy", path);
    return EXIT_DONE;
}

static int load_backup(const char *path, struct backup *backup)
{
    const bool named = strcmp(path, "-") != 0;
    FILE *file = named ? fopen(path, "re") : stdin;
    if (!file)
        return fail("cannot read %s: %s", path, error_text(-errno));
    bool whole = fread(backup, sizeof *backup, 1, file) == 1;
    int error = ferror(file) ? -errno : 0;
    if (named)
        fclose(file);
    return error ? fail("cannot read %s: %s", path, error_text(error))
                 : check_backup(path, backup, whole);
}

/* Those that a rotation has shut out would only take up room. */
static unsigned leave_out_removed(struct keyslots *slots)
{
    const unsigned removed = keyslots_in_state(slots, KEYSLOT_SHUT_OUT);
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++)
        if (removed >> i & 1)
            keyslots_clear(slots, i);
    return removed;
}

static unsigned slots_gone(const struct keyslots *before, const struct keyslots *after)
{
    unsigned gone = 0;
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++)
        if (!all_zero(before->slot[i], KEYSLOT_BYTES) &&
            keyslots_find(after, before->slot[i]) == KEYSLOT_COUNT)
            gone |= 1U << i;
    return gone;
}

static int store_restored(struct invocation *invocation, struct volume_keys *keys,
                          const struct keyslots *before)
{
    const unsigned removed = leave_out_removed(&keys->slots),
                   gone = slots_gone(before, &keys->slots);
    int error = key_table_update(&keys->slots, keys->keyring, keyring_presented(keys->keyring));
    if (!error && gone)
        error = key_table_owe_rotation(&keys->slots.table, keys->keyring);
    if (error)
        return fail(
            "the key opens the backup, but not the volume's key table; nothing was restored");
    json_t *arguments = json_pack("{s:o}", "slots", hex_string(&keys->slots, sizeof keys->slots));
    const int status = keys_call(invocation, keys, "key.store", arguments, NULL);
    for (unsigned i = 0; status == EXIT_DONE && i < KEYSLOT_COUNT; i++) {
        if (removed >> i & 1)
            notice("the key in slot %u of the backup was removed or changed since, and stays out",
                   i);
        if (gone >> i & 1)
            notice("warning: the key that was in slot %u is not in the backup, and is gone", i);
    }
    return status;
}

static int restore(struct invocation *invocation, struct volume_keys *keys)
{
    const char *path = invocation->operands[1];
    struct backup backup = {0};
    int status = load_backup(path, &backup);
    if (status != EXIT_DONE)
        return status;
    if (memcmp(backup.volume_id, keys->label.id, VOLUME_ID_BYTES) != 0)
        return fail("%s belongs to another volume: %s, not %s", path,
                    format_id(backup.volume_id).text, format_id(keys->label.id).text);

    /* The key must open the backup, or restoring it would lock the volume. */
    struct keyslots before = keys->label.keyslots[0];
    memcpy(keys->label.keyslots[0].slot, backup.slots, sizeof backup.slots);
    keys->label.keyslots_count = 1;
    if (keys_unlock(invocation, keys) != EXIT_DONE)
        return fail("nothing was restored; it takes a key that was valid when %s was made, and "
                    "that has not been shut out since",
                    path);

    return store_restored(invocation, keys, &before)
               ?: report(invocation, &backup, &keys->slots, "Restored");
}

static int run_backup(struct invocation *invocation)
{
    if (strcmp(invocation->operands[1], "-") == 0 && isatty(STDOUT_FILENO))
        return fail_usage(invocation, "a backup is binary; redirect it or name a file");
    return with_keys(invocation, back_up);
}

static int run_restore(struct invocation *invocation)
{
    return with_keys(invocation, restore);
}

static const struct command key_backup = {
    .name = "key backup",
    .operands = "VOL FILE",
    .group = GROUP_KEYS,
    .summary = "Save the key slots to a file",
    .details = "Writes the header that holds the wrapped master key to a new FILE, or with - to "
               "standard output. Needs no key. The file opens with every key that is valid now. "
               "One that is removed later gets from it what existed until then.",
    .example = "redoubt key backup office.rdbt /media/usb/office.keys",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_backup,
};
COMMAND(key_backup)

static const struct command key_restore = {
    .name = "key restore",
    .operands = "VOL FILE",
    .group = GROUP_KEYS,
    .summary = "Put back key slots from a backup",
    .details = "Replaces all of the volume's slots with those in FILE, and takes a key that opens "
               "one of them. Data and snapshots stay as they are.",
    .example = "redoubt key restore office.rdbt /media/usb/office.keys",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_restore,
};
COMMAND(key_restore)
