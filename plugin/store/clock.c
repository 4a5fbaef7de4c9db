/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume's own clock, which no setting of the wall clock moves. */
#include "store/state.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

static uint8_t this_boot[BOOT_ID_BYTES];

static bool parse_boot_id(const char *text, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    size_t count = 0;
    for (size_t i = 0; i < length && count < (size_t)2 * BOOT_ID_BYTES; i++) {
        const char *digit = memchr(digits, text[i], sizeof digits - 1);
        if (digit) {
            this_boot[count / 2] = (uint8_t)(this_boot[count / 2] << 4 | (digit - digits));
            count++;
        }
    }
    return count == (size_t)2 * BOOT_ID_BYTES;
}

/* Without the kernel's id, each process counts as a boot of its own: locks only last longer. */
static void find_boot_id(void)
{
    char text[64];
    ssize_t length = 0;
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = read(fd, text, sizeof text);
        close(fd);
    }
    if (length <= 0 || !parse_boot_id(text, (size_t)length))
        (void)random_bytes(this_boot, sizeof this_boot);
}

static int64_t milliseconds(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void system_moment(struct moment *moment)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_boot_id);
    memcpy(moment->boot_id, this_boot, BOOT_ID_BYTES);
    moment->boot_ms = (uint64_t)milliseconds(CLOCK_BOOTTIME);
    moment->wall_ms = milliseconds(CLOCK_REALTIME);
}

uint64_t volume_clock(struct volume *volume, struct moment *moment)
{
    struct superblock *super = &volume->super;
    struct moment now;
    if (volume->options.now)
        volume->options.now(volume->options.context, &now);
    else
        system_moment(&now);
    if (memcmp(now.boot_id, super->boot_id, BOOT_ID_BYTES) == 0) {
        super->clock_ms += excess(now.boot_ms, super->boot_ms);
        super->boot_ms = max_u64(now.boot_ms, super->boot_ms);
    } else {
        memcpy(super->boot_id, now.boot_id, BOOT_ID_BYTES);
        super->boot_ms = now.boot_ms;
    }
    if (moment)
        *moment = now;
    return super->clock_ms;
}
