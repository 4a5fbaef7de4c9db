/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the `machine` of a report, so that the scripts give the same facts as `redoubt bench`. */
#include "bench/command/machine.h"
#include "crypto/cipher.h"

#include <err.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: describe_machine DIRECTORY");
    if (crypto_init() != 0)
        errx(1, "cannot start libgcrypt");
    json_t *machine = machine_describe(argv[1]);
    int error = json_dumpf(machine, stdout, 0);
    json_decref(machine);
    return error ? 1 : 0;
}
