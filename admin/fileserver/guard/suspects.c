/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/guard/suspects.h"

#include "admin/fileserver/restore/mounted_tree.h"
#include "admin/fileserver/restore/plan.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

/* As in detection: five scrambled files, or ten that a save under way could explain. */
#define HEAVY 2
#define LIGHT 1
#define WEIGHT_TO_BLAME 10
#define LIGHT_WINDOW_NS (600 * INT64_C(1000000000))
/* Everybody deletes files during an attack, and those are swept up in its mass. */
#define REMOVALS_TO_BLAME 20
#define CATCH_UP_MS 5000
#define POLL_MS 10

struct suspect {
    struct actor actor;
    int64_t answered_ns;
    uint64_t damaged, removed;
    uint64_t new_weight, new_removals; /* since it was last answered */
    GArray *light_times;               /* likewise; these are not in new_weight */
};

struct inquest {
    const struct change_record *record;
    const struct plan *plan;
    int live, clean; /* the roots of the share and of the last clean snapshot */
    bool sought_clean;
    bool is_current; /* the record has every change that the plan saw */
    int64_t complete_since_ns;
    GArray *suspects;
    uint64_t files, unexplained, removals;
};

int attachment_around(const char *directory, struct attachment *attachment, struct problem *problem)
{
    AUTO_FREE char *top = realpath(directory, NULL);
    struct stat inside, above;

    for (char *slash; top && stat(top, &inside) == 0 && (slash = strrchr(top, '/')) > top;) {
        *slash = '\0';
        if (stat(top, &above) != 0 || above.st_dev != inside.st_dev) {
            *slash = '/';
            break;
        }
    }

    const int error = attachment_open(top ?: directory, attachment, problem);

    attachment_unlock(attachment);
    return error == -ENOENT
               ? problem_set(problem, error, "%s is not on a mount of `redoubt attach`", directory)
               : error;
}

static struct recorded_change if_latest(const struct inquest *inquest,
                                        struct recorded_change change)
{
    return change.time_ns > inquest->complete_since_ns ? change : (struct recorded_change){0};
}

/* One attacker may have two connections: over IPv4 and IPv6, or with its account and as guest. */
static bool is_one_party(const struct inquest *inquest, const struct actor *a,
                         const struct actor *b)
{
    if (!a->address[0] || !b->address[0])
        return actor_equal(a, b);
    return strcmp(a->address, b->address) == 0 ||
           (strcmp(a->account, b->account) == 0 && record_is_personal(inquest->record, a->account));
}

/* Of two people on one machine either may be innocent, so then only the machine answers for it. */
static struct recorded_change joint_work(const struct inquest *inquest,
                                         struct recorded_change wrote, const struct actor *helper)
{
    if (!is_one_party(inquest, &wrote.actor, helper))
        return (struct recorded_change){0};
    if (strcmp(wrote.actor.account, helper->account) != 0 &&
        record_is_personal(inquest->record, helper->account))
        wrote.actor.account[0] = '\0';
    return wrote;
}

/* Nobody, if another has put the file there since: its writer may have meant it for elsewhere. */
static struct recorded_change find_writer(const struct inquest *inquest, const char *path)
{
    const struct recorded_change wrote =
        if_latest(inquest, record_of_contents(inquest->record, inquest->live, path));
    const struct recorded_change named = record_of_name(inquest->record, inquest->live, path);

    return named.time_ns > wrote.time_ns ? joint_work(inquest, wrote, &named.actor) : wrote;
}

static int clean_root(struct inquest *inquest)
{
    struct file_tree *tree;
    struct problem ignored;

    if (!inquest->sought_clean &&
        history_tree(inquest->plan->history, inquest->plan->since, &tree, &ignored) == 0)
        inquest->clean = mounted_root(tree);
    inquest->sought_clean = true;
    return inquest->clean;
}

/* If its folder has gone too, that may have been somebody else, so the snapshot has to find it. */
static struct recorded_change find_remover(struct inquest *inquest, const struct plan_item *item)
{
    struct recorded_change named = record_of_name(inquest->record, inquest->live, item->path);

    if (!named.time_ns)
        named = record_of_name(inquest->record, clean_root(inquest), item->good_path);
    return named.deeds & (DEED_DELETED | DEED_MOVED_AWAY) ? if_latest(inquest, named)
                                                          : (struct recorded_change){0};
}

static struct suspect *suspect_for(struct inquest *inquest, const struct actor *actor)
{
    GArray *suspects = inquest->suspects;

    for (unsigned i = 0; i < suspects->len; i++)
        if (actor_equal(&g_array_index(suspects, struct suspect, i).actor, actor))
            return &g_array_index(suspects, struct suspect, i);

    const struct suspect added = {*actor, .light_times = g_array_new(false, false, sizeof(int64_t)),
                                  .answered_ns = record_answered_ns(inquest->record, actor)};

    g_array_append_val(suspects, added);
    return &g_array_index(suspects, struct suspect, suspects->len - 1);
}

static void charge_damage(struct inquest *inquest, struct recorded_change change, unsigned weight)
{
    struct suspect *suspect = change.time_ns ? suspect_for(inquest, &change.actor) : NULL;

    if (!suspect) {
        inquest->unexplained++;
        return;
    }
    suspect->damaged++;
    if (change.time_ns <= suspect->answered_ns)
        return;
    if (weight == LIGHT)
        g_array_append_val(suspect->light_times, change.time_ns);
    else
        suspect->new_weight += weight;
}

static void charge_removal(struct inquest *inquest, struct recorded_change change)
{
    struct suspect *suspect = change.time_ns ? suspect_for(inquest, &change.actor) : NULL;

    inquest->removals++;
    if (!suspect) {
        inquest->unexplained++;
        return;
    }
    suspect->removed++;
    suspect->new_removals += change.time_ns > suspect->answered_ns;
}

static bool is_kind(const struct plan_item *item, enum damage_kind kind)
{
    return strcmp(item->kind, damage_name(kind)) == 0;
}

/* Its successor is only a guess, so that must be the work of whoever took the file away. */
static void weigh_replacement(struct inquest *inquest, const struct plan_item *item)
{
    const char *successor = item->leftover.path ?: item->path;
    const struct recorded_change removed = find_remover(inquest, item);
    const struct recorded_change origin =
        record_of_contents(inquest->record, inquest->live, successor);
    struct recorded_change wrote = find_writer(inquest, successor);

    if (item->leftover.path)
        wrote = joint_work(inquest, wrote, &removed.actor);
    if (wrote.time_ns && (!item->leftover.path || removed.time_ns))
        charge_damage(inquest, wrote, HEAVY);
    else if (origin.time_ns && !is_one_party(inquest, &origin.actor, &removed.actor))
        charge_removal(inquest, (struct recorded_change){0}); /* it may be a frame-up */
    else
        charge_removal(inquest, removed);
}

static void weigh(struct inquest *inquest, const struct plan_item *item)
{
    /* One that was saved a moment ago may be good again, and has another writer. */
    if (!item->path || item->outcome == OUTCOME_LEFT_ALONE)
        return;
    inquest->files++;
    if (is_kind(item, DAMAGE_DELETED) || is_kind(item, DAMAGE_RENAMED))
        charge_removal(inquest, find_remover(inquest, item));
    else if (is_kind(item, DAMAGE_REPLACED))
        weigh_replacement(inquest, item);
    else
        charge_damage(inquest, find_writer(inquest, item->leftover.path ?: item->path),
                      is_kind(item, DAMAGE_SCRAMBLED) ? HEAVY : LIGHT);
}

static int worst_first(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;

    return (b->damaged + b->removed > a->damaged + a->removed) -
           (b->damaged + b->removed < a->damaged + a->removed);
}

static int earliest_first(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

/* An alarm may stand for days, in which honest work empties a file now and then. */
static unsigned most_in_one_window(GArray *times)
{
    unsigned most = 0;

    g_array_sort(times, earliest_first);
    for (unsigned first = 0, last = 0; last < times->len; last++) {
        while (g_array_index(times, int64_t, last) - g_array_index(times, int64_t, first) >
               LIGHT_WINDOW_NS)
            first++;
        most = MAX(most, last - first + 1);
    }
    return most;
}

static void clear_suspect(void *suspect)
{
    g_array_unref(((struct suspect *)suspect)->light_times);
}

static json_t *describe_inquest(const struct inquest *inquest)
{
    json_t *list = json_array();

    g_array_sort(inquest->suspects, worst_first);
    for (unsigned i = 0; i < inquest->suspects->len; i++) {
        const struct suspect *suspect = &g_array_index(inquest->suspects, struct suspect, i);
        const uint64_t weight =
            suspect->new_weight + (uint64_t)LIGHT * most_in_one_window(suspect->light_times);
        const bool to_blame =
            weight >= WEIGHT_TO_BLAME || (suspect->new_removals >= REMOVALS_TO_BLAME &&
                                          suspect->removed * 2 > inquest->removals);
        json_t *entry = actor_to_json(&suspect->actor);

        json_object_update_new(entry,
                               json_pack("{s:I, s:I, s:b}", "damaged", (json_int_t)suspect->damaged,
                                         "removed", (json_int_t)suspect->removed, "to_blame",
                                         to_blame && inquest->is_current));
        json_array_append_new(list, entry);
    }
    return json_pack("{s:I, s:I, s:o}", "damaged_files", (json_int_t)inquest->files, "unexplained",
                     (json_int_t)inquest->unexplained, "suspects", list);
}

/* Until then, a damaged file's last writer on record may be whoever saved it before. */
static bool await_record(const struct change_record *record)
{
    const int64_t now_ns = g_get_real_time() * 1000;
    const uint64_t deadline = monotonic_ms() + CATCH_UP_MS;
    int64_t read_ns;

    while ((read_ns = record_read_up_to_ns(record)) && read_ns < now_ns &&
           monotonic_ms() < deadline)
        sleep_ms(POLL_MS);
    return read_ns >= now_ns;
}

static json_t *hold_inquest(const struct plan *plan, const struct change_record *record)
{
    g_autoptr(GArray) suspects = g_array_new(false, false, sizeof(struct suspect));
    const bool is_current = await_record(record);
    struct inquest inquest = {.record = record,
                              .is_current = is_current,
                              .plan = plan,
                              .live = mounted_root(plan->live),
                              .clean = -1,
                              .complete_since_ns = record_complete_since_ns(record),
                              .suspects = suspects};

    g_array_set_clear_func(suspects, clear_suspect);
    for (unsigned i = 0; i < plan->items->len; i++)
        weigh(&inquest, plan->items->pdata[i]);
    return describe_inquest(&inquest);
}

static int search(const struct attachment *attachment, struct history *history,
                  const struct change_record *record, json_t **report, struct problem *problem)
{
    const struct past_snapshot *clean = NULL;
    struct plan plan;

    for (unsigned i = 0; i < history->line->len; i++)
        if (((const struct past_snapshot *)history->line->pdata[i])->identity.is_last_clean)
            clean = history->line->pdata[i];
    if (!clean)
        return problem_set(problem, -ENOENT, "%s",
                           history->alarm ? "no snapshot is from before the damage"
                                          : "no alarm stands; `redoubt guard who` tells who "
                                            "changed a file");

    /* Not the likely deletions: once the damage is mended, those would be somebody's tidying. */
    int error = plan_start(&plan, history, attachment, problem)
                    ?: plan_repair(&plan, clean, DELETIONS_SUSPECT, (char *[]){NULL}, problem);

    if (!error)
        *report = hold_inquest(&plan, record);
    plan_clear(&plan);
    return error;
}

int suspects_find(const struct attachment *attachment, const struct change_record *record,
                  json_t **report, struct problem *problem)
{
    struct history history;
    const int error = history_open_aside(attachment, &history, problem)
                          ?: search(attachment, &history, record, report, problem);

    history_close(&history);
    return error;
}
