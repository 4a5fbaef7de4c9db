/* SPDX-License-Identifier: BSD-3-Clause */
/* A policy file's values, as people type them. */
#ifndef REDOUBT_SNAPSHOTTER_POLICY_POLICY_TEXT_H
#define REDOUBT_SNAPSHOTTER_POLICY_POLICY_TEXT_H

enum value_kind {
    VALUE_SWITCH,
    VALUE_DURATION,
    VALUE_LONG_DURATION, /* a duration that may well be months */
    VALUE_PERIOD,        /* a duration, or "never" */
    VALUE_LONG_PERIOD,   /* the same, and it may well be months */
    VALUE_COUNT,
    VALUE_PERCENT,
    VALUE_RATE,
    VALUE_PATH,
    VALUE_TEXT,
    VALUE_COMMAND, /* for the shell, so ; and # start no comment */
    VALUE_SELECTION,
    VALUE_ADDRESS, /* for mail */
    VALUE_ADDRESSES,
    VALUE_SMTP_URL,
    VALUE_WEB_URL,
};

/*
 * NULL, or what is wrong with the text, which it edits. `value` is a bool for a switch,
 * POLICY_TEXT_BYTES for VALUE_PATH and those after it, and else a uint64_t.
 */
const char *parse_policy_value(enum value_kind kind, char *text, void *value);

#endif
