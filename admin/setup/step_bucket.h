/* SPDX-License-Identifier: BSD-3-Clause */
/* What the wishes, the step and the sheet share about a replica in S3. */
#ifndef REDOUBT_ADMIN_SETUP_STEP_BUCKET_H
#define REDOUBT_ADMIN_SETUP_STEP_BUCKET_H

#include "admin/setup/setup.h"

/* The policy's bucket: the one that is wished for, or else its first. NULL if it has none. */
const struct policy_replica *policy_bucket(struct setup *setup);

/* The file with that one's login. NULL if there is none. */
const char *stored_login_file(struct setup *setup);

/* A path to setup->bucket.login, which holds until `fd` is closed. NULL after a failure. */
const char *bucket_login_in_memory(struct setup *setup, int *fd, struct problem *problem);

/* Shell assignments of the endpoint and the region, for the sheet. */
const char *bucket_server_variables(struct setup *setup, const char *address);

#endif
