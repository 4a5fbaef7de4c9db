/* SPDX-License-Identifier: BSD-3-Clause */
/* nbdkit's header, at the version of its interface that every callback here is written for. */
#ifndef REDOUBT_NBDKIT_NBDKIT_API_H
#define REDOUBT_NBDKIT_NBDKIT_API_H

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

#endif
