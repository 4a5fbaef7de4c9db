/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a command with io_uring refused, as Docker's default profile does. */
#include "tests/io/fixture.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 1 && fixture_refuse(SYS_io_uring_setup, EPERM))
        execvp(argv[1], argv + 1);
    perror("without_io_uring");
    return 1;
}
