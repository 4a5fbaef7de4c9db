/* SPDX-License-Identifier: BSD-3-Clause */
/* The .thread_model callback of our nbdkit plugins. */
#ifndef REDOUBT_COMMON_THREAD_MODEL_H
#define REDOUBT_COMMON_THREAD_MODEL_H

#include <dlfcn.h>

#define NBDKIT_API_VERSION 2
#include <nbdkit-plugin.h>

/*
 * Before 1.34, nbdkit can abort when a client hangs up while several threads have replies for it.
 * With one thread to a connection it cannot, and connections still run side by side.
 *
 * A plugin is not told the version of the nbdkit that loaded it, but nbdkit_disconnect is new in
 * the same release.
 */
static inline int safe_thread_model(void)
{
    return dlsym(RTLD_DEFAULT, "nbdkit_disconnect") ? NBDKIT_THREAD_MODEL_PARALLEL
                                                    : NBDKIT_THREAD_MODEL_SERIALIZE_REQUESTS;
}

#endif
