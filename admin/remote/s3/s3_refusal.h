/* SPDX-License-Identifier: BSD-3-Clause */
/* What a server's refusal means, in words. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_S3_REFUSAL_H
#define REDOUBT_ADMIN_REMOTE_S3_S3_REFUSAL_H

#include "admin/remote/s3/s3_http.h"

struct s3_answer {
    long status;
    int64_t date_ms; /* 0 if it gave none */
    char region[64];
    struct s3_fault fault;
};

/* Fails as s3_perform does, or with -EAGAIN if the request is worth repeating. */
int s3_explain_refusal(const struct s3_account *account, const struct s3_request *request,
                       const struct s3_answer *answer, struct problem *problem);

#endif
