/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/cipher_choice.h"

#include <errno.h>

int cipher_choose(const char *name, bool allow_weak, const struct cipher **cipher,
                  struct problem *problem)
{
    const struct cipher *found = cipher_by_name(name);
    if (!found)
        return problem_set(problem, -EINVAL,
                           "unknown cipher '%.64s'; did you mean %s? `redoubt ciphers` lists them",
                           name, cipher_nearest(name)->name);
    if (found->weakness && !allow_weak)
        return problem_set(problem, -EPERM,
                           "%s is a weak choice: %s; give --allow-weak-cipher to use it anyway",
                           found->name, found->weakness);
    if (!cipher_available(found))
        return problem_set(problem, -ENOTSUP,
                           "%s is not available on this machine; `redoubt ciphers` lists what is",
                           found->name);
    *cipher = found;
    return 0;
}
