/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/writeback.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Last in line, but not exempt as at -1000: a server that runs away can still be stopped. */
#define SHIELDED_SCORE (-900)

bool writeback_may_protect(void)
{
    return prctl(PR_GET_IO_FLUSHER, 0, 0, 0, 0) >= 0;
}

void writeback_become_flusher(void)
{
    (void)prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
}

/* Moves the score to `wanted` only if that is in the given direction, 1 or -1. */
static void move_score(const char *path, int wanted, int direction)
{
    char now[16];
    FILE *file = fopen(path, "r+e");
    if (!file)
        return;
    if (fgets(now, sizeof now, file) && (wanted - strtol(now, NULL, 10)) * direction > 0 &&
        fseek(file, 0, SEEK_SET) == 0)
        (void)fprintf(file, "%d", wanted);
    (void)fclose(file);
}

void writeback_shield_from_oom(void)
{
    move_score("/proc/self/oom_score_adj", SHIELDED_SCORE, -1);
}

void writeback_expose_to_oom(pid_t child)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/oom_score_adj", (int)child);
    move_score(path, 0, 1);
}

/* What is not inheritable is not ambient either. */
static void remove_capability(bool from_us_too)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (geteuid() == 0 || syscall(SYS_capget, &header, sets) != 0)
        return;
    struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(CAP_SYS_RESOURCE)];
    const __u32 others = ~(__u32)CAP_TO_MASK(CAP_SYS_RESOURCE);
    set->inheritable &= others;
    if (from_us_too) {
        set->effective &= others;
        set->permitted &= others;
    }
    (void)syscall(SYS_capset, &header, sets);
}

void writeback_withhold_capability(void)
{
    remove_capability(false);
}

void writeback_drop_capability(void)
{
    remove_capability(true);
}
