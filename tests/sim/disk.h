/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A sparse disk in memory, behind the I/O interface. It remembers every change since the last
 * sync, so that a power cut can leave each 512-byte sector with any value that it had since then.
 * That one rule covers dropped, reordered and torn writes. Every call is thread-safe.
 */
#ifndef REDOUBT_TESTS_SIM_DISK_H
#define REDOUBT_TESTS_SIM_DISK_H

#include "io/io.h"
#include "tests/sim/dice.h"

#define DISK_ROOM_UNLIMITED UINT64_MAX

enum disk_fault {
    DISK_CUT,         /* at a write, sync, allocation or punch; it and all later calls fail */
    DISK_CUT_AT_SYNC, /* the same, but only at a sync, when there is most to lose */
    DISK_FAIL_READ,
    DISK_FAIL_WRITE, /* part of it may land all the same */
    DISK_FAIL_SYNC,  /* and so does every later one, until the power has been off */
    DISK_FAIL_ALLOCATE,
    DISK_REFUSE_WRITE, /* -ENOSPC, as from a full host that copies on write */
    DISK_FAULT_KINDS,
};

struct disk_counts {
    uint64_t pages_read, pages_written, pages_punched, syncs;
    uint64_t pages_held;  /* taken from the host now */
    uint64_t faults;      /* injected so far, cuts included */
    uint64_t fingerprint; /* of the kind, place and order of all changes; not of their bytes */
};

/* Called around each read, write and sync, without the disk's lock. */
struct disk_observer {
    void *context;
    void (*pause)(void *context);
};

struct disk;

/* An empty file, or with `device_bytes` a device of that size. */
struct disk *disk_new(uint64_t device_bytes);
/* What `disk` shows now, all of it durable. Cheap: pages are shared until written. */
struct disk *disk_copy(struct disk *disk);
void disk_free(struct disk *disk);

struct io *disk_io(struct disk *disk);
struct disk_counts disk_counts(struct disk *disk);
void disk_observe(struct disk *disk, struct disk_observer observer);

/* The fault strikes the `nth` call that it applies to, counting from 1. */
void disk_arm(struct disk *disk, enum disk_fault fault, uint64_t nth);
void disk_disarm(struct disk *disk);

/* How many pages the host filesystem has for this file. Beyond that it gives -ENOSPC. */
void disk_set_room(struct disk *disk, uint64_t pages);

/* Fails every call from now on, as if the caller had died. */
void disk_stop(struct disk *disk);
bool disk_stopped(struct disk *disk);
bool disk_sync_failed(struct disk *disk);

/* Back in service after a kill: unsynced changes still show, and can still be lost. */
void disk_resume(struct disk *disk);
/* Back in service after a power cut, which takes its pick of the unsynced changes. */
void disk_power_cycle(struct disk *disk, struct dice *dice);

/* For tampering. A page that was never written, or was punched, is NULL. */
uint64_t disk_pages(struct disk *disk);
const uint8_t *disk_peek(struct disk *disk, uint64_t page);
void disk_poke(struct disk *disk, uint64_t page, const void *bytes);
/* Pokes zeros into every page from `first` to before `end`. */
void disk_wipe(struct disk *disk, uint64_t first, uint64_t end);

#endif
