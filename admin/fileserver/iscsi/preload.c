/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Loaded into our private tgtd, to take WRITE SAME and UNMAP away from it.
 *
 * tgt keeps their length in 32 bits, so for 4 GiB or more it does part of the work, or none, and
 * reports success. No setting turns WRITE SAME off. But each backing store lists the commands that
 * it accepts, and the store "smc", made for tape changers, does the same I/O as the usual "rdwr"
 * with a short list. This adds a disk's commands to that list, except those two, which tgt then
 * refuses as unsupported; initiators fall back to plain writes.
 *
 * It needs two functions that tgtd exports for its own modules, and none of its structures.
 */
#include <dlfcn.h>
#include <scsi/scsi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum later_opcode {
    READ_16 = 0x88,
    COMPARE_AND_WRITE = 0x89,
    WRITE_16 = 0x8a,
    ORWRITE_16 = 0x8b,
    WRITE_VERIFY_16 = 0x8e,
    VERIFY_16 = 0x8f,
    PRE_FETCH_16 = 0x90,
    SYNCHRONIZE_CACHE_16 = 0x91,
    SERVICE_ACTION_IN = 0x9e,
    VERIFY_12 = 0xaf,
};

/* The store already has inquiry, mode pages, reservations and the like. */
static unsigned char disk_commands[] = {
    READ_6,          READ_10,           READ_12,           READ_16,
    WRITE_6,         WRITE_10,          WRITE_12,          WRITE_16,
    VERIFY,          VERIFY_12,         VERIFY_16,         WRITE_VERIFY,
    WRITE_VERIFY_12, WRITE_VERIFY_16,   ORWRITE_16,        COMPARE_AND_WRITE,
    PRE_FETCH,       PRE_FETCH_16,      SYNCHRONIZE_CACHE, SYNCHRONIZE_CACHE_16,
    READ_CAPACITY,   SERVICE_ACTION_IN, START_STOP,        ALLOW_MEDIUM_REMOVAL,
    FORMAT_UNIT,     SEND_DIAGNOSTIC,
};

static void teach_store(void)
{
    void *(*find_store)(const char *) = dlsym(RTLD_DEFAULT, "get_backingstore_template");
    void (*add_commands)(void *, unsigned char *, int) =
        dlsym(RTLD_DEFAULT, "bs_create_opcode_map");
    void *store = find_store ? find_store("smc") : NULL;
    if (!store || !add_commands) {
        (void)fputs("this build of tgt cannot be kept from misreading large requests\n", stderr);
        exit(EXIT_FAILURE);
    }
    add_commands(store, disk_commands, sizeof disk_commands);
}

/* Our constructor would run before those that register the stores. tgtd's main() calls this. */
__attribute__((visibility("default"))) int epoll_create(int size)
{
    (void)size;
    teach_store();
    return epoll_create1(0);
}
