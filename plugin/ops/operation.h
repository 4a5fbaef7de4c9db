/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An operation is one thing that can be asked of a volume, with JSON in and out. It is written
 * once, and runs in the server that holds the volume or, if none does, in the caller's process.
 * Several may run at once, each in a thread of its own. To add one, list it in its area's table.
 */
#ifndef REDOUBT_OPS_OPERATION_H
#define REDOUBT_OPS_OPERATION_H

#include "ops/role.h"
#include "volume/open_volume.h"

#include <jansson.h>

#define CALL_SECRETS_MAX 2

struct call_sink;

/* With none of these, a stopped volume is opened read-only and without its key. */
enum operation_needs {
    NEEDS_WRITE = 1,        /* changes the volume, which takes the key unless it is a replica */
    NEEDS_KEY = 2,          /* even on a replica */
    NEEDS_KEY_IF_GIVEN = 4, /* never prompts; with the key, a stopped volume is opened writable */
    NEEDS_WRITABLE_IO = 8,  /* for repairs, which change no metadata and so work without the key */
    NEEDS_SERVER = 16,      /* means nothing on a stopped volume: -ENOTCONN */
    NEEDS_STREAM = 32,
    /* `volume` is NULL and nothing is entered, so that the operation may call open_volume_reopen.
     */
    NEEDS_NO_VOLUME = 64,
};

struct call {
    struct open_volume *opened;
    struct volume *volume;
    enum role role;
    const json_t *caller; /* as log/log_caller.h has it; may be NULL */
    json_t *arguments;    /* an object, and untrusted */
    json_t *result;       /* an empty object to fill */
    /* Borrowed, and wiped after the call. NULL where none was sent. */
    const struct passphrase *secrets[CALL_SECRETS_MAX];
    int stream; /* borrowed; -1 without NEEDS_STREAM */
    struct problem *problem;
    struct call_sink *sink;
};

struct operation {
    const char *name; /* "snapshot.create" */
    unsigned roles;   /* besides the admin, who may call everything */
    unsigned needs;
    int (*run)(struct call *call); /* 0, or a negative errno with call->problem set */
};

/* A table for each area, in the file ops_AREA.c. Each ends with an entry that has no name. */
extern const struct operation alarm_operations[];
extern const struct operation check_in_operations[];
extern const struct operation destination_operations[];
extern const struct operation diff_operations[];
extern const struct operation encoding_operations[];
extern const struct operation excerpt_operations[];
extern const struct operation failover_operations[];
extern const struct operation history_operations[];
extern const struct operation key_operations[];
extern const struct operation log_operations[];
extern const struct operation repair_operations[];
extern const struct operation replica_operations[];
extern const struct operation replica_key_operations[];
extern const struct operation restore_test_operations[];
extern const struct operation retention_operations[];
extern const struct operation scrub_operations[];
extern const struct operation stream_operations[];
extern const struct operation terms_operations[];
extern const struct operation volume_operations[];
extern const struct operation watch_operations[];

const struct operation *operation_find(const char *name); /* NULL if unknown */
const struct operation *operation_at(size_t index);       /* NULL past the last */

/*
 * Reads the arguments as json_unpack does: call_unpack(call, "{s:s, s?I}", "name", &name,
 * "lock_ms", &lock_ms). -EINVAL also for a key that the format does not name, and for any negative
 * number.
 */
int call_unpack(struct call *call, const char *format, ...);

/* Adds members to the result as json_pack makes them: call_reply(call, "{s:s}", "name", name). */
int call_reply(struct call *call, const char *format, ...);

/* Sends one item of a list of any length, and drops the reference. -EINTR if cancelled. */
int call_emit(struct call *call, json_t *item);

/* A line for the person who asked: a warning, or something done on their behalf. */
void call_notice(struct call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));

/*
 * True once the caller has cancelled or gone, or the volume is about to close. A long job must ask
 * at least a few times a second, and then return -EINTR, which needs no problem text.
 */
bool call_cancelled(struct call *call);

/* Reports progress in bytes, where `total` may be 0. Cheap to call often. False if cancelled. */
bool call_progress(struct call *call, const char *stage, uint64_t done, uint64_t total);

/*
 * These use call->stream, and give up with -EINTR when cancelled, even if its other end is stalled.
 * They, call_cancelled and call_progress may be used from threads that the operation starts.
 * A read is short only at the end of the stream.
 */
ssize_t call_read(struct call *call, void *buffer, size_t length);
int call_write(struct call *call, const void *buffer, size_t length);

#endif
