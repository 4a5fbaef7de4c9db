/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The runs of `redoubt bench files`. Subjects take turns, in an order that rotates. A turn finishes
 * its own work, and removes what it made, before the next begins.
 */
#include "admin/cli/remove_tree.h"
#include "bench/command/file_runs.h"
#include "bench/command/machine.h"
#include "bench/command/smb.h"
#include "bench/command/statistics.h"
#include "bench/command/warm_memory.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SUBDIRECTORY "files"
/* A set can be cached three times: in the image, in its filesystem, and as received. */
#define WARM_COPIES 4

struct file_runs {
    struct bench *bench;
    struct problem *problem;
    const struct files_plan *plan;
    const struct route *route;
    struct files_results *results;
    struct smb smb;
    struct warm_memory warm;
    struct fileset set;
    const char *received; /* where reads put their files */
    uint64_t turns_done;
};

struct files_turn {
    size_t subject, run;
    const char *name;
    char *home;             /* the mount point, or our new subdirectory of the user's */
    char *stored;           /* where in it the files go */
    struct mounted mounted; /* all zeros for a directory */
    struct files_times *times;
};

typedef int files_step(struct file_runs *runs, struct files_turn *turn);

/* How files get to a subject and back. Only `write` and `read` are timed. */
struct route {
    files_step *open, *write;
    files_step *forget; /* what is cached */
    files_step *read;
    void (*close)(struct files_turn *turn); /* also after a failure */
};

static const struct cipher *cipher_of(const struct files_plan *plan, size_t subject)
{
    return subject ? plan->ciphers.values[subject - 1] : NULL;
}

const char *files_subject_name(const struct files_plan *plan, size_t subject)
{
    return plan->directories ? plan->directories[subject]
                             : mounted_name(&plan->mounted, cipher_of(plan, subject));
}

static void set_home(struct files_turn *turn, const char *home)
{
    turn->home = text_copy(home);
    turn->stored = text_format("%s/" SUBDIRECTORY, home);
}

static int make_directory(const char *path, struct problem *problem)
{
    if (mkdir(path, 0700) == 0)
        return 0;
    return problem_set(problem, -errno, "cannot create %s: %s", path, error_text(-errno));
}

static struct server_spec subject_spec(const struct files_plan *plan, size_t subject)
{
    return mounted_spec(cipher_of(plan, subject), plan->size, 0);
}

static int share(struct file_runs *runs, struct files_turn *turn)
{
    const bool is_volume = turn->mounted.is_volume;
    if (!is_volume && runs->plan->mounted.bare_reference)
        return 0;
    return smb_share(&runs->smb, turn->home, is_volume, is_volume ? runs->plan->clamd_socket : NULL,
                     runs->problem);
}

static int samba_open(struct file_runs *runs, struct files_turn *turn)
{
    int error = mounted_open(&turn->mounted, &runs->results->site,
                             subject_spec(runs->plan, turn->subject), runs->problem);
    set_home(turn, turn->mounted.mountpoint);
    return error ? error : share(runs, turn);
}

static int samba_write(struct file_runs *runs, struct files_turn *turn)
{
    int error =
        smb_copy(&runs->smb, SMB_PUT, runs->set.directory, turn->name, SUBDIRECTORY, runs->problem);
    return error ? error : sync_filesystem(turn->home, runs->problem);
}

/* The image goes last, since mounting the Previous Versions reads from it. */
static int samba_forget(struct file_runs *runs, struct files_turn *turn)
{
    int error = mounted_remount(&turn->mounted, runs->problem);
    warm_memory_gather(&runs->warm);
    const double busy = machine_busy_seconds();
    if (!error)
        error = share(runs, turn);
    turn->times->share_cpu_seconds[turn->run] = machine_busy_seconds() - busy;
    return error ? error : mounted_evict(&turn->mounted, runs->problem);
}

static int samba_read(struct file_runs *runs, struct files_turn *turn)
{
    return smb_copy(&runs->smb, SMB_GET, runs->received, turn->name, SUBDIRECTORY, runs->problem);
}

static void samba_close(struct files_turn *turn)
{
    mounted_close(&turn->mounted);
}

static const struct route through_samba = {samba_open, samba_write, samba_forget, samba_read,
                                           samba_close};

static int directory_open(struct file_runs *runs, struct files_turn *turn)
{
    AUTO_FREE char *home = text_format("%s/redoubt-bench.XXXXXX", turn->name);
    errno = ENOENT; /* an empty name must not turn into the root directory */
    if (!turn->name[0] || !mkdtemp(home))
        return problem_set(runs->problem, -errno,
                           "cannot make a directory in \"%s\": %s. Give one that you can write to",
                           turn->name, error_text(-errno));
    set_home(turn, home);
    return scratch_require_space(home, runs->plan->size, runs->problem);
}

static int directory_write(struct file_runs *runs, struct files_turn *turn)
{
    int error = fileset_copy(&runs->set, runs->set.directory, turn->stored, runs->problem);
    return error ? error : fileset_sync(&runs->set, turn->stored, runs->problem);
}

static int directory_forget(struct file_runs *runs, struct files_turn *turn)
{
    return fileset_evict(&runs->set, turn->stored, runs->problem);
}

static int directory_read(struct file_runs *runs, struct files_turn *turn)
{
    return fileset_copy(&runs->set, turn->stored, runs->received, runs->problem);
}

static void directory_close(struct files_turn *turn)
{
    if (!turn->home)
        return;
    remove_tree(turn->home);
    (void)sync_filesystem(turn->name, NULL);
}

static const struct route directly = {directory_open, directory_write, directory_forget,
                                      directory_read, directory_close};

/* Whatever earlier turns left dirty is written out before the clock starts. */
static int prepare_turn(struct file_runs *runs, struct files_turn *turn)
{
    warm_memory_gather(&runs->warm);
    int error = runs->route->open(runs, turn);
    if (!error)
        error = make_directory(turn->stored, runs->problem);
    if (!error)
        error = make_directory(runs->received, runs->problem);
    if (!error)
        error = sync_filesystem(turn->home, runs->problem);
    if (!error)
        error = sync_filesystem(runs->bench->scratch.data, runs->problem);
    if (!error)
        error = fileset_load(&runs->set, runs->problem);
    return error;
}

/* Nobody waits for a write's last snapshot and verdict, but the processor works for them. */
static int timed(struct file_runs *runs, struct files_turn *turn, enum files_operation operation)
{
    const bool writes = operation == FILES_WRITE;
    warm_memory_gather(&runs->warm);
    warm_memory_start_feeding(&runs->warm);
    const double busy = machine_busy_seconds(), began = monotonic_seconds();
    int error = (writes ? runs->route->write : runs->route->read)(runs, turn);
    turn->times->seconds[operation][turn->run] = monotonic_seconds() - began;
    warm_memory_stop_feeding(&runs->warm);
    if (!error && writes)
        error = mounted_settle(&turn->mounted, runs->problem);
    turn->times->cpu_seconds[operation][turn->run] = machine_busy_seconds() - busy;
    return error;
}

static int check_protection(struct file_runs *runs, struct files_turn *turn)
{
    struct protection_tally tally;
    int error = mounted_count(&turn->mounted, &tally, runs->problem);
    turn->times->verdicts += tally.verdicts;
    if (!error && tally.alarm)
        return problem_set(runs->problem, -EPROTO,
                           "the alarm was raised, so the times are not those of ordinary work. "
                           "Copying these files should raise none: please report it");
    return error;
}

static int take_turn(struct file_runs *runs, struct files_turn *turn)
{
    int error = prepare_turn(runs, turn);
    if (!error)
        error = timed(runs, turn, FILES_WRITE);
    if (!error)
        error = runs->route->forget(runs, turn);
    if (!error)
        error = timed(runs, turn, FILES_READ);
    if (!error)
        error = check_protection(runs, turn);
    return error ? error : fileset_verify(&runs->set, runs->received, runs->problem);
}

static void blame(const struct files_turn *turn, int error, struct problem *problem)
{
    const struct problem cause = *problem;
    if (turn->mounted.name)
        mounted_blame(&turn->mounted, error, problem);
    else
        problem_set(problem, error, "with %s, %s", turn->name, cause.text);
}

static int show_step(struct file_runs *runs, const char *doing)
{
    const struct files_plan *plan = runs->plan;
    const struct file_shape *shape = &runs->set.shape;
    return bench_step(runs->bench, runs->turns_done,
                      plan->shape_count * plan->runs * plan->subject_count, "%ju x %s, %s",
                      (uintmax_t)shape->files, format_size(shape->file_bytes).text, doing);
}

static int play_turn(struct file_runs *runs, size_t shape, size_t run, size_t subject)
{
    struct files_turn turn = {.subject = subject,
                              .run = run,
                              .name = files_subject_name(runs->plan, subject),
                              .times = &runs->results->times[subject][shape]};
    AUTO_FREE char *doing = text_format("run %zu, %s", run + 1, turn.name);
    int error = show_step(runs, doing);
    if (!error)
        error = take_turn(runs, &turn);
    if (error)
        blame(&turn, error, runs->problem);
    remove_tree(runs->received);
    runs->route->close(&turn);
    free(turn.home);
    free(turn.stored);
    runs->turns_done++;
    return error;
}

static int play_shape(struct file_runs *runs, size_t shape)
{
    const struct files_plan *plan = runs->plan;
    const size_t count = plan->subject_count;
    AUTO_FREE char *source = text_format("%s/source", runs->bench->scratch.data);
    runs->set.shape = plan->shapes[shape];
    int error = show_step(runs, "preparing");
    if (!error)
        error = fileset_create(&runs->set, plan->shapes[shape], source, runs->problem);
    for (size_t turn = 0; turn < plan->runs * count && !error; turn++)
        error = play_turn(runs, shape, turn / count, (turn / count + turn) % count);
    fileset_remove(&runs->set);
    return error;
}

/* The originals, what is read back, and one image, which is never written twice over. */
static uint64_t space_needed(const struct files_plan *plan)
{
    return 2 * plan->size + (plan->directories ? 0 : subject_spec(plan, 0).size);
}

int files_measure(struct bench *bench, const struct files_plan *plan, struct files_results *results)
{
    AUTO_FREE char *received = text_format("%s/received", bench->scratch.data);
    struct file_runs runs = {.bench = bench,
                             .problem = &bench->problem,
                             .plan = plan,
                             .route = plan->directories ? &directly : &through_samba,
                             .results = results,
                             .received = received};
    int error = scratch_require_space(bench->scratch.data, space_needed(plan), &bench->problem);
    if (!error && !plan->directories)
        error = mounted_site_open(&results->site, &plan->mounted, &bench->scratch, &bench->problem);
    if (!error && !plan->directories)
        error = smb_start(&runs.smb, &bench->scratch, plan->link_rate, &bench->problem);
    warm_memory_open(&runs.warm, WARM_COPIES * plan->size);
    for (size_t shape = 0; shape < plan->shape_count && !error; shape++)
        error = play_shape(&runs, shape);
    warm_memory_close(&runs.warm);
    smb_stop(&runs.smb);
    mounted_site_close(&results->site);
    return error;
}
