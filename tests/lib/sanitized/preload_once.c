/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps the sanitizer out of the programs that nbdkit starts, whose leaks are not ours. */
#include <stdlib.h>

__attribute__((constructor)) static void forget_preload(void)
{
    unsetenv("LD_PRELOAD");
}
