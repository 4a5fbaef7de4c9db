/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/change_record.h"

#include "admin/fileserver/attach/run_state.h"
#include "common/units.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/xattr.h>
#include <unistd.h>

#define KEY_BYTES 32
#define TAG_BYTES 16
#define HEADER_BYTES 4096
#define READ_UP_TO_OFFSET 8 /* in the header, after the time of the last gap */
#define BUCKETS 65536
#define SLOTS_PER_BUCKET 8
#define SLOTS_PER_READ 8192

struct record_slot {
    uint8_t tag[TAG_BYTES];
    struct recorded_change change;
};

struct record_bucket {
    struct record_slot slots[SLOTS_PER_BUCKET];
};

/* The file's name has the layout's number, so another layout starts afresh. */
_Static_assert(sizeof(struct record_slot) == 152, "the layout has changed");
#define FILE_SUFFIX ".changes1"

struct change_record {
    int fd;
    GHmac *keyed;
    GMutex writing;
    int64_t latest_ns;
    char guest[ACCOUNT_BYTES];
    bool forces_user;
};

struct record_place {
    uint8_t tag[32];
    off_t offset;
};

union handle_room {
    struct file_handle handle;
    char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

static char *file_of(const struct guarded_share *share, const char *directory)
{
    AUTO_FREE char *real = realpath(directory, NULL);

    return text_format("%s/redoubt-%.16s" FILE_SUFFIX, share->state_folder,
                       hash_names("changes", real ?: directory).text);
}

static int load_key(const char *directory, bool may_create, uint8_t key[KEY_BYTES])
{
    if (getxattr(directory, RECORD_KEY_ATTRIBUTE, key, KEY_BYTES) == KEY_BYTES)
        return 0;
    if (!may_create)
        return -ENOENT;
    if (getrandom(key, KEY_BYTES, 0) != KEY_BYTES ||
        setxattr(directory, RECORD_KEY_ATTRIBUTE, key, KEY_BYTES, 0) != 0)
        return -errno;
    return 0;
}

int record_open(const struct guarded_share *share, const char *directory, bool for_writing,
                struct change_record **record, struct problem *problem)
{
    AUTO_FREE char *path = file_of(share, directory);
    const int flags = (for_writing ? O_RDWR | O_CREAT : O_RDONLY) | O_NOFOLLOW | O_CLOEXEC;
    uint8_t key[KEY_BYTES];
    const int key_error = load_key(directory, for_writing, key);
    const int fd = key_error ? -1 : open(path, flags, 0600);
    const int error = key_error ?: fd < 0 ? -errno : 0;

    if (error == -ENOENT && !for_writing)
        return problem_set(problem, error,
                           "there is no record of who changes files in %s; `redoubt guard run` "
                           "keeps one",
                           directory);
    if (error)
        return problem_set(problem, error, "cannot use %s for the record of changes: %s",
                           key_error ? directory : path, error_text(error));
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    *record = g_new(struct change_record, 1);
    **record =
        (struct change_record){.fd = fd, .keyed = g_hmac_new(G_CHECKSUM_SHA256, key, sizeof key)};
    g_strlcpy((*record)->guest, share->guest, ACCOUNT_BYTES);
    (*record)->forces_user = share->forced[0];
    g_mutex_init(&(*record)->writing);
    explicit_bzero(key, sizeof key);
    return 0;
}

void record_close(struct change_record *record)
{
    if (!record)
        return;
    close(record->fd);
    g_hmac_unref(record->keyed);
    g_mutex_clear(&record->writing);
    g_free(record);
}

void record_remove(const struct guarded_share *share, const char *directory)
{
    AUTO_FREE char *path = file_of(share, directory);

    (void)unlink(path);
    (void)removexattr(directory, RECORD_KEY_ATTRIBUTE);
}

/* A handle begins with its length, so no name can make one pair read as another. */
static struct record_place place_of(const struct change_record *record,
                                    const struct file_handle *handle, const char *name)
{
    g_autoptr(GHmac) hash = g_hmac_copy(record->keyed);
    struct record_place place;
    size_t length = sizeof place.tag;
    uint32_t number;

    g_hmac_update(hash, (const uint8_t *)handle, (gssize)(sizeof *handle + handle->handle_bytes));
    if (name)
        g_hmac_update(hash, (const uint8_t *)name, (gssize)strlen(name) + 1);
    g_hmac_get_digest(hash, place.tag, &length);
    memcpy(&number, place.tag + TAG_BYTES, sizeof number);
    place.offset = HEADER_BYTES + (off_t)(number % BUCKETS * sizeof(struct record_bucket));
    return place;
}

/* The slot with its tag, or else the one that is to give way. */
static size_t choose_slot(const struct change_record *record, const struct record_place *place,
                          struct record_slot *chosen)
{
    struct record_bucket bucket = {0};
    size_t best = 0;

    (void)!pread(record->fd, &bucket, sizeof bucket, place->offset);
    for (size_t i = 0; i < SLOTS_PER_BUCKET; i++) {
        if (memcmp(bucket.slots[i].tag, place->tag, TAG_BYTES) == 0) {
            best = i;
            break;
        }
        if (bucket.slots[i].change.time_ns < bucket.slots[best].change.time_ns)
            best = i;
    }
    *chosen = bucket.slots[best];
    return best;
}

/* Rises with every call, so that the times give the order even if the clock is set back. */
static int64_t next_time_ns(struct change_record *record)
{
    return record->latest_ns = MAX(record->latest_ns + 1, g_get_real_time() * 1000);
}

int record_put(struct change_record *record, const struct file_handle *handle, const char *name,
               unsigned deeds, const struct actor *actor)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&record->writing);
    const struct record_place place = place_of(record, handle, name);
    struct record_slot slot;
    const off_t offset = place.offset + (off_t)(choose_slot(record, &place, &slot) * sizeof slot);

    memcpy(slot.tag, place.tag, TAG_BYTES);
    slot.change.time_ns = next_time_ns(record);
    slot.change.deeds = (uint8_t)deeds;
    slot.change.actor = *actor;

    const ssize_t written = pwrite(record->fd, &slot, sizeof slot, offset);

    return written == sizeof slot ? 0 : written < 0 ? -errno : -ENOSPC;
}

static struct recorded_change look_up(const struct change_record *record,
                                      const struct file_handle *handle, const char *name)
{
    const struct record_place place = place_of(record, handle, name);
    struct record_slot slot;
    struct actor *actor = &slot.change.actor;

    choose_slot(record, &place, &slot);
    if (memcmp(slot.tag, place.tag, TAG_BYTES) != 0)
        return (struct recorded_change){0};
    actor->account[sizeof actor->account - 1] = '\0';
    actor->address[sizeof actor->address - 1] = '\0';
    actor->program[sizeof actor->program - 1] = '\0';
    return slot.change;
}

static struct recorded_change look_up_at(const struct change_record *record, int root,
                                         const char *path, const char *name)
{
    union handle_room found = {.handle.handle_bytes = MAX_HANDLE_SZ};
    int mount_id;

    return name_to_handle_at(root, path, &found.handle, &mount_id, 0) == 0
               ? look_up(record, &found.handle, name)
               : (struct recorded_change){0};
}

struct recorded_change record_of_contents(const struct change_record *record, int root,
                                          const char *path)
{
    return look_up_at(record, root, path, NULL);
}

struct recorded_change record_of_name(const struct change_record *record, int root,
                                      const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    AUTO_FREE char *folder = text_format("%s/.", parent); /* through a link, if it is one */

    return look_up_at(record, root, folder, basename(path));
}

void record_add_addresses(const struct change_record *record, const char *account,
                          GHashTable *addresses)
{
    g_autofree struct record_slot *slots = g_new(struct record_slot, SLOTS_PER_READ);
    ssize_t length;

    for (off_t at = HEADER_BYTES;
         (length = pread(record->fd, slots, SLOTS_PER_READ * sizeof *slots, at)) > 0; at += length)
        for (size_t i = 0; i < (size_t)length / sizeof *slots; i++)
            actor_add_address(&slots[i].change.actor, account, addresses);
}

void record_note_gap(struct change_record *record)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&record->writing);
    const int64_t now_ns = next_time_ns(record);

    (void)!pwrite(record->fd, &now_ns, sizeof now_ns, 0);
}

int64_t record_complete_since_ns(const struct change_record *record)
{
    int64_t since_ns = 0;

    (void)!pread(record->fd, &since_ns, sizeof since_ns, 0);
    return since_ns;
}

void record_note_read_up_to(struct change_record *record, int64_t time_ns)
{
    (void)!pwrite(record->fd, &time_ns, sizeof time_ns, READ_UP_TO_OFFSET);
}

int64_t record_read_up_to_ns(const struct change_record *record)
{
    int64_t time_ns = 0;

    (void)!pread(record->fd, &time_ns, sizeof time_ns, READ_UP_TO_OFFSET);
    return time_ns;
}

/* An actor's entry is a name in a folder that no filesystem has. */
static const struct file_handle no_folder;

void record_note_answered(struct change_record *record, const struct actor *actor)
{
    AUTO_FREE char *name = actor_describe(actor);

    (void)record_put(record, &no_folder, name, 0, actor);
}

int64_t record_answered_ns(const struct change_record *record, const struct actor *actor)
{
    AUTO_FREE char *name = actor_describe(actor);

    return look_up(record, &no_folder, name).time_ns;
}

void record_note_shared(struct change_record *record, const struct actor *sharer)
{
    AUTO_FREE char *name = text_format("shared %s", sharer->account);

    (void)record_put(record, &no_folder, name, 0, sharer);
}

bool record_is_personal(const struct change_record *record, const char *account)
{
    AUTO_FREE char *name = text_format("shared %s", account);
    const int64_t shared_ms = look_up(record, &no_folder, name).time_ns / 1000000;

    return *account && !record->forces_user && g_ascii_strcasecmp(account, record->guest) != 0 &&
           shared_ms + (int64_t)WEEK_MS < g_get_real_time() / 1000;
}
