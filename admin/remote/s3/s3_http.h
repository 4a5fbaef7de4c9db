/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Signed requests to one bucket, with retries and a shared limit on bandwidth. Thread-safe. libcurl
 * is loaded on first use, since it would slow the start of every other command.
 */
#ifndef REDOUBT_ADMIN_REMOTE_S3_S3_HTTP_H
#define REDOUBT_ADMIN_REMOTE_S3_S3_HTTP_H

#include "admin/remote/s3/s3_account.h"
#include "admin/remote/s3/s3_xml.h"

#include <sys/uio.h>

struct s3;

struct s3_manners {
    uint64_t timeout_ms;              /* for a stall, and for how long a request is tried again */
    uint64_t rate;                    /* bytes a second; 0 for no limit */
    bool (*cancelled)(void *context); /* may be NULL */
    void *context;
};

/* Takes the account over, whatever the result. Asks nothing yet. */
int s3_open(struct s3_account *account, const struct s3_manners *manners, struct s3 **s3,
            struct problem *problem);
void s3_close(struct s3 *s3); /* takes NULL */

const struct s3_account *s3_account_of(const struct s3 *s3);
uint64_t s3_request_count(const struct s3 *s3);

/* By the server's clock, which is the one that ends locks. Only after a first answer. */
int64_t s3_now(const struct s3 *s3);

struct s3_request {
    const char *method;
    const char *key;   /* below the prefix; NULL for the bucket itself */
    const char *query; /* sorted and escaped, with = after each name; or NULL */
    struct iovec body[2];
    int64_t lock_until_ms;  /* for a new object, or 0 */
    uint64_t offset, range; /* with a range of 0, all */
    uint8_t *into;          /* takes the range; without it, `reply` gets the answer */
    size_t reply_max;

    /* The outcome. After a success with `reply_max`, the caller releases `reply`. */
    GByteArray *reply;
    size_t received;
    char version[1025];
    char storage[512];       /* how the server encrypts it, and its class */
    int64_t locked_until_ms; /* 0 unless it is in compliance mode */
};

/*
 * -ENOENT for a missing object, -EBADMSG for a range past its end, -EFBIG for too long an answer,
 * -EACCES if refused, -ENOTSUP for a lock where there are none, -ECONNRESET once retries are spent.
 */
int s3_perform(struct s3 *s3, struct s3_request *request, struct problem *problem);

#endif
