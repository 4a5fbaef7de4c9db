/* SPDX-License-Identifier: BSD-3-Clause */
/* The two documents that a server sends: a page of a listing, and an error. Both are untrusted. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_S3_XML_H
#define REDOUBT_ADMIN_REMOTE_S3_S3_XML_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct s3_version {
    char *key, *id;
    int64_t arrived_ms;
    uint64_t size;
    bool is_marker;
    bool in_parts; /* a multipart upload, which Redoubt never makes */
};

struct s3_version *s3_version_copy(const struct s3_version *version);
void s3_version_free(void *version); /* takes NULL */

struct s3_page {
    GPtrArray *versions; /* by key, and within a key newest first */
    bool truncated;
    char *next_key, *next_id;
};

/* False if it is none. Clear the page either way. */
bool s3_page_parse(const void *text, size_t length, struct s3_page *page);
void s3_page_clear(struct s3_page *page);

struct s3_fault {
    char code[64], message[200], region[64]; /* printable; empty where it does not say */
};

void s3_fault_parse(const void *text, size_t length, struct s3_fault *fault);

int64_t s3_time_parse(const char *text); /* ISO 8601; 0 if it is none */

#endif
