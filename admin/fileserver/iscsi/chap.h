/* SPDX-License-Identifier: BSD-3-Clause */
/* The file of CHAP secrets: settings whose values count as written, quotes and all. */
#ifndef REDOUBT_ADMIN_FILESERVER_ISCSI_CHAP_H
#define REDOUBT_ADMIN_FILESERVER_ISCSI_CHAP_H

#include "common/problem.h"

#define CHAP_TEXT_MAX 127

struct chap_account {
    char user[CHAP_TEXT_MAX + 1]; /* empty if there is no such account */
    char secret[CHAP_TEXT_MAX + 1];
};

struct chap {
    struct chap_account initiator; /* user, secret */
    struct chap_account target;    /* target-user, target-secret: for mutual CHAP */
};

/* On success `chap` is for secret_free. No message quotes the file. */
int chap_read(const char *path, struct chap **chap, struct problem *problem);

#endif
