/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads sample files back from a replica's newest snapshot, and checks them with the key. */
#ifndef REDOUBT_ADMIN_EVIDENCE_RESTORE_TEST_H
#define REDOUBT_ADMIN_EVIDENCE_RESTORE_TEST_H

#include "admin/remote/peer.h"

struct restore_test {
    struct peer *volume;  /* on this machine, with the key */
    struct peer *replica; /* may be the same */
    uint64_t sample_bytes;
    uint64_t limit_ms, rate; /* each 0 for no limit */
    bool (*cancelled)(void *context);
};

/*
 * Adds counts to `outcome` whatever the result, and never a file's name. -EBADMSG if the replica
 * has failed the test; any other error says only that it could not be tested.
 */
int restore_test_run(const struct restore_test *test, json_t *outcome, struct problem *problem);

/* Why a test read blocks in place of files, to follow "because". */
const char *restore_test_excuse(const json_t *outcome);

#endif
