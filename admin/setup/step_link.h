/* SPDX-License-Identifier: BSD-3-Clause */
/* What the file for a separate file server must say about its storage host. */
#ifndef REDOUBT_ADMIN_SETUP_STEP_LINK_H
#define REDOUBT_ADMIN_SETUP_STEP_LINK_H

#include "admin/setup/setup.h"

struct sshd_facts {
    int port;
    const char *known_hosts; /* its keys, for a file that is used for no other host */
};

int link_describe_sshd(struct setup *setup, struct sshd_facts *sshd, struct problem *problem);
const char *link_psk_file(struct setup *setup);

#endif
