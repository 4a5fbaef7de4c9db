/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume that this process holds: its lock, its key if loaded, and who is connected. The volume
 * inside can be closed and reopened while the lock and the connections stay. Version ids stay
 * valid across that. Thread-safe, but for served_close.
 */
#ifndef REDOUBT_VOLUME_OPEN_VOLUME_H
#define REDOUBT_VOLUME_OPEN_VOLUME_H

#include "io/file.h"
#include "store/api/versions.h"

#include <jansson.h>
#include <stdatomic.h>

struct served;

struct served_options {
    struct io_file_options file;
    bool server; /* serves NBD, rather than running one command */
    bool discard_journal;
    uint64_t cache_bytes;
    struct budget *budget;                                     /* as in volume_options */
    void (*log)(const char *volume_name, const char *message); /* may be NULL */
};

/* Takes the lock, or fails with -EWOULDBLOCK. The volume stays closed until served_reopen. */
int served_open(const char *path, const struct served_options *options, struct served **served,
                struct problem *problem);

/* Starts background work, now and after each reopening. Until then the process may fork. */
int served_start(struct served *served, struct problem *problem);

/* Closes the volume, wipes the key and gives up the lock, whatever the result. Takes NULL. */
int served_close(struct served *served, struct problem *problem);

/*
 * Cancels long jobs, waits for requests in flight, checkpoints, closes, wipes the old key, and
 * opens again with `keyring`, which it takes over even on failure. With NULL, only a replica can be
 * changed. If the new key fails, one that was open stays so without a key. The calling thread must
 * not have entered.
 */
int served_reopen(struct served *served, struct keyring *keyring, struct problem *problem);

/* Derives the key from the volume's slots or, on a replica, from those of any of its snapshots. */
int served_unlock(struct served *served, const struct passphrase *passphrase,
                  struct keyring **keyring, struct problem *problem);

/* Closes the volume for good and wipes the key, while other threads may still try to enter. */
int served_shut(struct served *served, struct problem *problem);

/* Keeps the volume open until served_leave, in the same thread. Does not nest. NULL if closed. */
struct volume *served_enter(struct served *served);
void served_leave(struct served *served);

/* True while a reopening or a stop waits for those who have entered. */
bool served_closing(const struct served *served);
/* Makes that true for good, ahead of served_close. */
void served_begin_stop(struct served *served);

const struct keyring *served_keyring(const struct served *served); /* once entered; NULL if none */
bool served_has_key(const struct served *served);
struct io *served_io(const struct served *served);
const char *served_path(const struct served *served); /* absolute */
const char *served_name(const struct served *served); /* its export: office for office.rdbt */
bool served_is_server(const struct served *served);

/* Refuses clients' writes to the head, for a reason that status shows, or allows them with NULL. */
void served_refuse_writes(struct served *served, const char *reason);
bool served_refuses_writes(const struct served *served);

/*
 * One mutex for operations that check and then change, such as a quota or an edit of the key
 * slots. Clients cannot connect while it is held, so hold it briefly. Enter first: never enter or
 * reopen while holding it.
 */
void served_lock_changes(struct served *served);
void served_unlock_changes(struct served *served);

/* Sets a member of the status for as long as the volume is held; NULL removes it. Takes `value`. */
void served_set_note(struct served *served, const char *key, json_t *value);
json_t *served_notes(struct served *served); /* a copy of them all, as an object */

/* An NBD connection. Its memory is the caller's. */
struct served_client {
    struct version_id version;
    char export_name[384];
    char peer[80];
    bool writable;
    int64_t since_wall_ms;
    /* A close failed and may have lost its writes, which it must not be left to overlook. */
    atomic_bool cut_off;
    struct served_client *next;
};

void served_add_client(struct served *served, struct served_client *client);
void served_remove_client(struct served *served, struct served_client *client);
/* How many are connected to `version`; `peer`, unless NULL, gets the address of one. */
unsigned served_count_clients(struct served *served, struct version_id version, char peer[80]);
json_t *served_describe_clients(struct served *served);

#endif
