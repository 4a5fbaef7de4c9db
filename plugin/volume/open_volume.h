/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume that this process holds: its lock, its key if loaded, and who is connected. The volume
 * inside can be closed and reopened while the lock and the connections stay. Version ids stay
 * valid across that. Thread-safe, but for open_volume_close.
 */
#ifndef REDOUBT_VOLUME_OPEN_VOLUME_H
#define REDOUBT_VOLUME_OPEN_VOLUME_H

#include "io/file.h"
#include "store/api/versions.h"

#include <jansson.h>
#include <stdatomic.h>

struct open_volume;

struct open_volume_options {
    struct io_file_options file;
    bool server; /* serves NBD, rather than running one command */
    bool discard_journal;
    uint64_t cache_bytes;
    struct budget *budget;                                     /* as in volume_options */
    void (*log)(const char *volume_name, const char *message); /* may be NULL */
};

/* Takes the lock, or fails with -EWOULDBLOCK. The volume stays closed until open_volume_reopen. */
int open_volume_new(const char *path, const struct open_volume_options *options,
                    struct open_volume **opened, struct problem *problem);

/* Starts background work, now and after each reopening. Until then the process may fork. */
int open_volume_start(struct open_volume *opened, struct problem *problem);

/* Closes the volume, wipes the key and gives up the lock, whatever the result. Takes NULL. */
int open_volume_close(struct open_volume *opened, struct problem *problem);

/*
 * Cancels long jobs, waits for requests in flight, checkpoints, closes, wipes the old key, and
 * opens again with `keyring`, which it takes over even on failure. With NULL, only a replica can be
 * changed. If the new key fails, one that was open stays so without a key. The calling thread must
 * not have entered.
 */
int open_volume_reopen(struct open_volume *opened, struct keyring *keyring,
                       struct problem *problem);

/*
 * volume_rotate, if the slots are still `replaced`, and then as open_volume_reopen with `next`.
 * After a failure the volume is open as before, if it can be.
 */
int open_volume_rotate(struct open_volume *opened, struct keyring *next,
                       const struct keyslots *keyslots, const struct keyslots *replaced,
                       struct problem *problem);

/* Derives the key from the volume's slots or, on a replica, from those of any of its snapshots. */
int open_volume_unlock(struct open_volume *opened, const struct passphrase *passphrase,
                       struct keyring **keyring, struct problem *problem);

/* Closes the volume for good and wipes the key, while other threads may still try to enter. */
int open_volume_shut(struct open_volume *opened, struct problem *problem);

/* Keeps the volume open until open_volume_leave, in the same thread. Does not nest. NULL if closed.
 */
struct volume *open_volume_enter(struct open_volume *opened);
void open_volume_leave(struct open_volume *opened);

/* True while a reopening or a stop waits for those who have entered. */
bool open_volume_closing(const struct open_volume *opened);
/* Makes that true for good, ahead of open_volume_close. */
void open_volume_begin_stop(struct open_volume *opened);

const struct keyring *
open_volume_keyring(const struct open_volume *opened); /* once entered; NULL if none */
bool open_volume_has_key(const struct open_volume *opened);
struct io *open_volume_io(const struct open_volume *opened);
struct logbook *open_volume_logbook(const struct open_volume *opened);
const char *open_volume_path(const struct open_volume *opened); /* absolute */
const char *
open_volume_name(const struct open_volume *opened); /* its export: office for office.rdbt */
bool open_volume_is_server(const struct open_volume *opened);
uint64_t open_volume_since_ms(const struct open_volume *opened); /* on the monotonic clock */

void open_volume_log(struct open_volume *opened, const char *message); /* to options.log */

/* Refuses clients' writes to the head, for a reason that status shows, or allows them with NULL. */
void open_volume_refuse_writes(struct open_volume *opened, const char *reason);
bool open_volume_refuses_writes(const struct open_volume *opened);

/*
 * One mutex for operations that check and then change, such as a quota or an edit of the key
 * slots. Clients cannot connect while it is held, so hold it briefly. Enter first: never enter or
 * reopen while holding it.
 */
void open_volume_lock_changes(struct open_volume *opened);
void open_volume_unlock_changes(struct open_volume *opened);

/* Sets a member of the status for as long as the volume is held; NULL removes it. Takes `value`. */
void open_volume_set_note(struct open_volume *opened, const char *key, json_t *value);
json_t *open_volume_notes(struct open_volume *opened); /* a copy of them all, as an object */

/* An NBD connection. Its memory is the caller's. */
struct volume_client {
    struct version_id version;
    char export_name[384];
    char peer[80];
    bool writable;
    int64_t since_wall_ms;
    /* A close failed and may have lost its writes, which it must not be left to overlook. */
    atomic_bool cut_off;
    struct volume_client *next;
};

void open_volume_add_client(struct open_volume *opened, struct volume_client *client);
void open_volume_remove_client(struct open_volume *opened, struct volume_client *client);
/* How many are connected to `version`; `peer`, unless NULL, gets the address of one. */
unsigned open_volume_count_clients(struct open_volume *opened, struct version_id version,
                                   char peer[80]);
json_t *open_volume_describe_clients(struct open_volume *opened);

#endif
