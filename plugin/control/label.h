/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume's label as the operation key.slots gives it, served or not, and without a key. */
#ifndef REDOUBT_CONTROL_LABEL_H
#define REDOUBT_CONTROL_LABEL_H

#include "control/client.h"

int label_decode(const json_t *reply, struct volume_label *label, struct problem *problem);
int label_fetch(struct control *control, struct volume_label *label, struct problem *problem);

/* The same through a handle of its own. */
int label_of_volume(const char *path, struct volume_label *label, struct problem *problem);

#endif
