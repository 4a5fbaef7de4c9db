/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A quarter of the budget is split evenly, as a floor that nobody can take. The rest is lent to the
 * volumes that have lately had to read or change nodes: small wishes are met in full, and large
 * ones get equal parts of what is left. A volume keeps a loan until another wants it.
 *
 * Each volume adjusts only itself, in its background work, and borrows only what has really been
 * given back. So no request pays for the sharing, and no volume ever takes another's lock.
 */
#include "store/budget.h"

#include "store/journal.h"

#include <errno.h>
#include <stdlib.h>

#define FLOORS_PART 4
#define REVIEW_INTERVAL_MS 100
#define WISH_LIFETIME_MS 4000
/* A volume that is held back by its cache takes in few nodes, so it must wish for many more. */
#define WISH_PER_NODE 8
#define SPARE_WORKSPACES 32 /* besides one for each volume */

struct budget {
    pthread_mutex_t mutex;
    LIST_HEAD(, budget_share) shares;
    uint64_t floor, lendable; /* nodes */
    struct node_pool nodes;
    struct workspace_budget workspaces;
};

int budget_new(uint64_t bytes, unsigned volumes, struct budget **made)
{
    struct budget *budget = calloc(1, sizeof *budget);
    if (!budget)
        return -ENOMEM;
    const uint64_t nodes = bytes / sizeof(struct node);
    pthread_mutex_init(&budget->mutex, NULL);
    node_pool_init(&budget->nodes);
    budget->floor = max_u64(nodes / FLOORS_PART / volumes, CACHE_NODES_MIN);
    budget->lendable = excess(nodes, budget->floor * volumes);
    budget->workspaces.spare = SPARE_WORKSPACES;
    *made = budget;
    return 0;
}

void budget_free(struct budget *budget)
{
    if (!budget)
        return;
    node_pool_destroy(&budget->nodes);
    pthread_mutex_destroy(&budget->mutex);
    free(budget);
}

void budget_join(struct volume *volume)
{
    struct budget *budget = volume->options.budget;
    if (!budget)
        return;
    volume->cache.pool = &budget->nodes;
    volume->workspaces.budget = &budget->workspaces;
    cache_set_limit(&volume->cache, budget->floor);
    pthread_mutex_lock(&budget->mutex);
    volume->share.joined = true;
    LIST_INSERT_HEAD(&budget->shares, &volume->share, link);
    pthread_mutex_unlock(&budget->mutex);
}

void budget_leave(struct volume *volume)
{
    if (!volume->share.joined)
        return;
    pthread_mutex_lock(&volume->options.budget->mutex);
    LIST_REMOVE(&volume->share, link);
    pthread_mutex_unlock(&volume->options.budget->mutex);
}

/* The largest loan at which all wishes, cut down to it, can be met. */
static uint64_t fair_loan(const struct budget *budget)
{
    uint64_t low = 0;
    for (uint64_t high = budget->lendable; low < high;) {
        const uint64_t loan = high - (high - low) / 2;
        uint64_t total = 0;
        const struct budget_share *share;
        LIST_FOREACH(share, &budget->shares, link)
        {
            total += min_u64(share->wish, loan);
        }
        if (total <= budget->lendable)
            low = loan;
        else
            high = loan - 1;
    }
    return low;
}

static uint64_t next_grant(const struct budget *budget, const struct budget_share *own)
{
    const uint64_t loan = fair_loan(budget);
    uint64_t claimed = 0;
    uint64_t charged_to_others = 0;
    const struct budget_share *share;
    LIST_FOREACH(share, &budget->shares, link)
    {
        claimed += max_u64(share->granted, min_u64(share->wish, loan));
        charged_to_others += share == own ? 0 : share->charged;
    }
    const uint64_t due = min_u64(own->wish, loan);
    if (own->granted < due)
        return max_u64(own->granted, min_u64(due, excess(budget->lendable, charged_to_others)));
    return max_u64(due, excess(own->granted, excess(claimed, budget->lendable)));
}

static unsigned fair_workspaces(const struct budget *budget, const struct budget_share *own)
{
    unsigned rivals = 0;
    const struct budget_share *share;
    LIST_FOREACH(share, &budget->shares, link)
    {
        rivals += share != own && share->crowded;
    }
    return 1 + (unsigned)divide_up(SPARE_WORKSPACES, rivals + 1);
}

void budget_review(struct volume *volume)
{
    struct budget *budget = volume->options.budget;
    struct budget_share *share = &volume->share;
    struct cache *cache = &volume->cache;
    const uint64_t elapsed_ms = budget ? volume_clock(volume, NULL) - share->reviewed_ms : 0;
    if (elapsed_ms < REVIEW_INTERVAL_MS)
        return;
    const bool crowded = workspaces_are_crowded(&volume->workspaces);
    const uint64_t kept = share->wish * excess(WISH_LIFETIME_MS, elapsed_ms) / WISH_LIFETIME_MS;

    pthread_mutex_lock(&budget->mutex);
    share->reviewed_ms += elapsed_ms;
    share->crowded = crowded;
    share->wish = min_u64(kept + cache->intake * WISH_PER_NODE, budget->lendable);
    share->granted = next_grant(budget, share);
    share->charged = max_u64(share->charged, share->granted);
    const unsigned workspaces = fair_workspaces(budget, share);
    pthread_mutex_unlock(&budget->mutex);

    cache->intake = 0;
    cache_set_limit(cache, budget->floor + share->granted);
    journal_fit(volume);
    workspaces_set_limit(&volume->workspaces, workspaces);

    pthread_mutex_lock(&budget->mutex);
    share->charged = max_u64(share->granted, excess(cache_nodes(cache), budget->floor));
    pthread_mutex_unlock(&budget->mutex);
}
