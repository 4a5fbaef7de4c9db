/* SPDX-License-Identifier: BSD-3-Clause */
/* Sizes, durations and times, as people type and read them. */
#ifndef REDOUBT_COMMON_UNITS_H
#define REDOUBT_COMMON_UNITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define MINUTE_MS ((uint64_t)60 * 1000)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define WEEK_MS (7 * DAY_MS)

/* Each parser returns NULL, or else what is wrong with the text. None guesses at what is meant. */

/* 4096, 1.5T, 100GiB, 100g, "100 GB". Every unit is a power of 1024. 100 has lost its unit. */
const char *parse_size(const char *text, uint64_t *bytes);
const char *parse_small_size(const char *text, uint64_t *bytes); /* where 512 does mean bytes */
const char *parse_rate(const char *text, uint64_t *bytes);       /* a size, but not 10Mb: bits? */
const char *parse_bit_rate(const char *text, uint64_t *bits);    /* 100mbit, 2.5gbit */

/* 0.01s, 90m, 2w, 1h30m, "30 days", but not 6M or 1y6m. Only 0 may go without a unit. */
const char *parse_duration(const char *text, uint64_t *ms);
/* For a time that may well be months, such as a lock's: under an hour, 6m must be 6min. */
const char *parse_long_duration(const char *text, uint64_t *ms);

const char *parse_number(const char *text, uint64_t *number);

/* Returned by value, so that format_size(n).text can be an argument of printf. */
struct phrase {
    char text[40];
};

struct phrase format_size(uint64_t bytes);     /* 1.5 GiB */
struct phrase format_duration(uint64_t ms);    /* 2d 3h */
struct phrase format_time(int64_t wall_ms);    /* 2031-04-05T06:07:08Z */
struct phrase format_stamp(int64_t wall_ms);   /* 20310405-060708, for names */
struct phrase format_id(const uint8_t id[16]); /* 32 hexadecimal digits */

uint64_t monotonic_ms(void);
int64_t wall_clock_ms(void);
struct timespec timespec_of_ms(uint64_t ms);
void sleep_ms(uint64_t ms); /* a signal may cut it short */

#endif
