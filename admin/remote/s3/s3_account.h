/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a bucket is and who may use it, from its address, the environment and a file. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_S3_ACCOUNT_H
#define REDOUBT_ADMIN_REMOTE_S3_S3_ACCOUNT_H

#include "common/problem.h"

#include <stdbool.h>

#define S3_SCHEME "s3://"

struct s3_account {
    char bucket[256];
    char prefix[512]; /* empty, or ends with a slash */
    char endpoint[512], region[64];
    bool is_loopback;
    char key_id[256], secret[256], token[8192];
};

/*
 * `credentials` is a file, or NULL for the environment and then AWS's usual file. Asks no host.
 * The account lies in secret memory: release it with secret_free.
 */
int s3_account_load(const char *address, const char *credentials, bool allow_http,
                    struct s3_account **account, struct problem *problem);

#endif
