/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume's own clock, which no setting of the wall clock moves. */
#include "store/volume_state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static uint8_t this_boot[BOOT_ID_BYTES];
static int64_t boot_offset_ms;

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

/* Leaves `text` empty if the file cannot be read. */
static void read_text(const char *path, char *text, size_t size)
{
    ssize_t length = 0;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = read(fd, text, size - 1);
        close(fd);
    }
    text[length > 0 ? length : 0] = '\0';
}

/* A time namespace shifts CLOCK_BOOTTIME under the same boot id, which would end locks early. */
static int64_t namespace_offset_ms(void)
{
    static const char name[] = "boottime";
    char text[256];
    read_text("/proc/self/timens_offsets", text, sizeof text);
    char *at = strstr(text, name);
    if (!at)
        return 0;
    const int64_t seconds = strtoll(at + strlen(name), &at, 10);
    return seconds * 1000 + strtoll(at, NULL, 10) / 1000000;
}

/* Without the kernel's id, each process counts as a boot of its own: locks only last longer. */
static void find_boot(void)
{
    char text[64] = "";
    read_text("/proc/sys/kernel/random/boot_id", text, sizeof text);
    if (!parse_boot_id(text, strlen(text)))
        (void)random_bytes(this_boot, sizeof this_boot);
    boot_offset_ms = namespace_offset_ms();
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
    pthread_once(&once, find_boot);
    memcpy(moment->boot_id, this_boot, BOOT_ID_BYTES);
    moment->boot_ms = (uint64_t)(milliseconds(CLOCK_BOOTTIME) - boot_offset_ms);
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
