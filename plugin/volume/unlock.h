/* SPDX-License-Identifier: BSD-3-Clause */
/* From a key file, command or prompt to a volume's key, with each failure put into words. */
#ifndef REDOUBT_VOLUME_UNLOCK_H
#define REDOUBT_VOLUME_UNLOCK_H

#include "store/api/volume.h"

/* The first of file, command and prompt that is not NULL is used. */
struct key_source {
    const char *file; /* "-" for standard input */
    const char *command;
    const char *prompt;
    bool confirm;            /* a new passphrase: prompt twice, and take only text if typed */
    const char *volume_path; /* for the command; may be NULL */
    const char *advice;      /* what to do without a terminal: "give --key-file or --key-command" */
    void (*warn)(const char *text); /* may be NULL */
};

/* -ENOKEY if there is no source, or only a prompt and no terminal. */
int key_source_read(const struct key_source *source, struct passphrase **passphrase,
                    struct problem *problem);

/*
 * Tries both copies of the key slots, one derivation at a time in the whole process. Returns the
 * slot that opened, or -EKEYREJECTED if none did.
 */
int unlock_label(const struct volume_label *label, const struct passphrase *passphrase,
                 struct keyring **keyring, struct problem *problem);

/* The same for an open replica, whose own slots are only as good as its last sender. */
int unlock_replica(struct volume *volume, const struct passphrase *passphrase,
                   struct keyring **keyring, struct problem *problem);

/* Puts a failure of keyslots_unlock into words, and returns it or its like. */
int explain_unlocking(int error, const struct passphrase *passphrase, uint64_t memory_needed,
                      struct problem *problem);

/* kdf_calibrate, for --kdf-memory and --kdf-time. */
int choose_kdf_cost(uint64_t memory_bytes, uint64_t time_ms, struct kdf_cost *cost,
                    struct problem *problem);

/* Any bytes, untouched, as a call's secret. With NULL they are zeros. NULL if out of memory. */
struct passphrase *secret_from_bytes(const void *bytes, size_t length);

#endif
