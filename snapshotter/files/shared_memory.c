/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

int shared_memory_new(const char *name, size_t size)
{
    const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, SIZE_SEALS) == 0)
        return fd;
    const int error = -errno;
    if (fd >= 0)
        close(fd);
    return error;
}

bool shared_memory_has_size(int fd, size_t size)
{
    struct stat file;
    const int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & SIZE_SEALS) == SIZE_SEALS && fstat(fd, &file) == 0 &&
           (size_t)file.st_size == size;
}
