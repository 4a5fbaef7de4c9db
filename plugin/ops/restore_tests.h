/* SPDX-License-Identifier: BSD-3-Clause */
/* What a volume remembers of the restore tests of its replicas. The log has each of them. */
#ifndef REDOUBT_OPS_RESTORE_TESTS_H
#define REDOUBT_OPS_RESTORE_TESTS_H

#include "ops/operation.h"

/* {every_ms, last, overdue, failed}: the first three of the policy's replica that is worst off. */
json_t *restore_tests_describe(struct volume *volume);

/* For a replica that is retired, by its holder; with 0, for all. */
int restore_tests_forget(struct call *call, uint64_t holder);

/* For a volume that is demoted, and so has no replicas of its own to test. */
int restore_tests_clear(struct call *call);

#endif
