/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The runs of `redoubt bench files`. Subjects take turns, in an order that rotates. A turn finishes
 * its own work, deleting and trimming included, before the next begins.
 */
#include "admin/cli/remove_tree.h"
#include "bench/command/file_runs.h"
#include "bench/command/smb.h"
#include "bench/command/statistics.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SUBDIRECTORY "files"

struct files_subject {
    const char *name;
    char *home;             /* the mount point, or our new subdirectory of the user's */
    char *stored;           /* where in it the files go */
    struct mounted mounted; /* unused for a directory */
    const char *clamd_socket;
};

struct file_runs {
    struct bench *bench;
    struct problem *problem;
    const struct files_plan *plan;
    const struct route *route;
    struct files_subject *subjects;
    struct smb smb;
    struct fileset set;
    const char *received; /* where reads put their files */
    uint64_t turns_done;
};

/* How files get to a subject and back. Only `write` and `read` are timed. */
struct route {
    int (*open)(struct file_runs *runs, size_t index);
    int (*begin)(struct file_runs *runs, struct files_subject *subject);
    int (*write)(struct file_runs *runs, struct files_subject *subject);
    int (*forget)(struct file_runs *runs, struct files_subject *subject); /* what is cached */
    int (*read)(struct file_runs *runs, struct files_subject *subject);
    int (*finish)(struct file_runs *runs, struct files_subject *subject);
    void (*close)(struct files_subject *subject); /* also after a failure, or if never opened */
};

const char *files_subject_name(const struct files_plan *plan, size_t subject)
{
    if (plan->directories)
        return plan->directories[subject];
    return subject ? plan->ciphers.values[subject - 1]->name : UNENCRYPTED;
}

static void set_home(struct files_subject *subject, const char *home)
{
    subject->home = text_copy(home);
    subject->stored = text_format("%s/" SUBDIRECTORY, home);
}

static int make_directory(const char *path, struct problem *problem)
{
    if (mkdir(path, 0700) == 0)
        return 0;
    return problem_set(problem, -errno, "cannot create %s: %s", path, error_text(-errno));
}

static struct server_spec export_spec(const struct files_plan *plan, size_t index)
{
    return mounted_spec(&plan->mounted, index ? plan->ciphers.values[index - 1] : NULL, plan->size);
}

static int export_open(struct file_runs *runs, size_t index)
{
    struct files_subject *subject = &runs->subjects[index];
    struct server_spec spec = export_spec(runs->plan, index);
    int error = mounted_open(&subject->mounted, &runs->bench->scratch, &runs->plan->mounted, &spec,
                             runs->problem);
    if (!error)
        set_home(subject, subject->mounted.mountpoint);
    subject->clamd_socket = index ? runs->plan->clamd_socket : NULL;
    return error;
}

static int export_begin(struct file_runs *runs, struct files_subject *subject)
{
    int error = mounted_attach(&subject->mounted, runs->problem);
    return error ? error
                 : smb_share(&runs->smb, subject->home, subject->name, subject->clamd_socket,
                             runs->problem);
}

static int export_write(struct file_runs *runs, struct files_subject *subject)
{
    int error = smb_copy(&runs->smb, SMB_PUT, runs->set.directory, subject->name, SUBDIRECTORY,
                         runs->problem);
    return error ? error : sync_filesystem(subject->home, runs->problem);
}

static int export_forget(struct file_runs *runs, struct files_subject *subject)
{
    int error = mounted_detach(&subject->mounted, runs->problem);
    return error ? error : export_begin(runs, subject);
}

static int export_read(struct file_runs *runs, struct files_subject *subject)
{
    return smb_copy(&runs->smb, SMB_GET, runs->received, subject->name, SUBDIRECTORY,
                    runs->problem);
}

static int export_finish(struct file_runs *runs, struct files_subject *subject)
{
    int error = mounted_discard(&subject->mounted, subject->stored, runs->problem);
    return error ? error : mounted_detach(&subject->mounted, runs->problem);
}

static void export_close(struct files_subject *subject)
{
    mounted_close(&subject->mounted);
}

static const struct route through_samba = {export_open, export_begin,  export_write, export_forget,
                                           export_read, export_finish, export_close};

static int directory_open(struct file_runs *runs, size_t index)
{
    struct files_subject *subject = &runs->subjects[index];
    AUTO_FREE char *home = text_format("%s/redoubt-bench.XXXXXX", subject->name);
    errno = ENOENT; /* an empty name must not turn into the root directory */
    if (!subject->name[0] || !mkdtemp(home))
        return problem_set(runs->problem, -errno,
                           "cannot make a directory in \"%s\": %s. Give one that you can write to",
                           subject->name, error_text(-errno));
    set_home(subject, home);
    return scratch_require_space(home, runs->plan->size, runs->problem);
}

static int directory_begin(struct file_runs *runs, struct files_subject *subject)
{
    return sync_filesystem(subject->home, runs->problem);
}

static int directory_write(struct file_runs *runs, struct files_subject *subject)
{
    int error = fileset_copy(&runs->set, runs->set.directory, subject->stored, runs->problem);
    return error ? error : fileset_sync(&runs->set, subject->stored, runs->problem);
}

static int directory_forget(struct file_runs *runs, struct files_subject *subject)
{
    return fileset_evict(&runs->set, subject->stored, runs->problem);
}

static int directory_read(struct file_runs *runs, struct files_subject *subject)
{
    return fileset_copy(&runs->set, subject->stored, runs->received, runs->problem);
}

static int directory_finish(struct file_runs *runs, struct files_subject *subject)
{
    remove_tree(subject->stored);
    return sync_filesystem(subject->home, runs->problem);
}

static void directory_close(struct files_subject *subject)
{
    if (subject->home)
        remove_tree(subject->home);
}

static const struct route directly = {directory_open,   directory_begin, directory_write,
                                      directory_forget, directory_read,  directory_finish,
                                      directory_close};

static int timed(struct file_runs *runs, struct files_subject *subject,
                 int (*operation)(struct file_runs *, struct files_subject *), double *seconds)
{
    double began = monotonic_seconds();
    int error = operation(runs, subject);
    *seconds = monotonic_seconds() - began;
    return error;
}

/* Whatever earlier turns left dirty is written out before the clock starts. */
static int prepare_turn(struct file_runs *runs, struct files_subject *subject)
{
    int error = runs->route->begin(runs, subject);
    if (!error)
        error = make_directory(subject->stored, runs->problem);
    if (!error)
        error = make_directory(runs->received, runs->problem);
    return error ? error : sync_filesystem(runs->bench->scratch.data, runs->problem);
}

static int take_turn(struct file_runs *runs, struct files_subject *subject, size_t run,
                     struct files_times *times)
{
    const struct route *route = runs->route;
    int error = prepare_turn(runs, subject);
    if (!error)
        error = mounted_start_snapshots(&subject->mounted, runs->problem);
    if (!error)
        error = timed(runs, subject, route->write, &times->seconds[FILES_WRITE][run]);
    if (!error)
        error = route->forget(runs, subject);
    if (!error)
        error = timed(runs, subject, route->read, &times->seconds[FILES_READ][run]);
    if (!error)
        error = mounted_stop_snapshots(&subject->mounted, runs->problem);
    if (!error)
        error = fileset_verify(&runs->set, runs->received, runs->problem);
    if (error)
        return error;
    remove_tree(runs->received);
    return route->finish(runs, subject);
}

static int blame(const struct files_subject *subject, int error, struct problem *problem)
{
    if (subject->mounted.server.pid)
        return mounted_blame(&subject->mounted, error, problem);
    const struct problem cause = *problem;
    return problem_set(problem, error, "with %s, %s", subject->name, cause.text);
}

static int show_step(struct file_runs *runs, const char *doing)
{
    const struct files_plan *plan = runs->plan;
    const struct file_shape *shape = &runs->set.shape;
    return bench_step(runs->bench, runs->turns_done,
                      plan->shape_count * plan->runs * plan->subject_count, "%ju x %s, %s",
                      (uintmax_t)shape->files, format_size(shape->file_bytes).text, doing);
}

static int play_run(struct file_runs *runs, size_t shape, size_t run, struct files_results *results)
{
    size_t count = runs->plan->subject_count;
    for (size_t turn = 0; turn < count; turn++, runs->turns_done++) {
        size_t index = (run + turn) % count;
        struct files_subject *subject = &runs->subjects[index];
        AUTO_FREE char *doing = text_format("run %zu, %s", run + 1, subject->name);
        int error = show_step(runs, doing);
        if (!error)
            error = take_turn(runs, subject, run, &results->times[index][shape]);
        if (error)
            return blame(subject, error, runs->problem);
        results->driver = subject->mounted.driver;
    }
    return 0;
}

/* Each shape gets new volumes, so that every first run finds them empty. */
static int play_shape(struct file_runs *runs, size_t shape, struct files_results *results)
{
    const struct files_plan *plan = runs->plan;
    AUTO_FREE char *source = text_format("%s/source", runs->bench->scratch.data);
    runs->set.shape = plan->shapes[shape];
    int error = show_step(runs, "preparing");
    for (size_t i = 0; i < plan->subject_count && !error; i++) {
        runs->subjects[i].name = files_subject_name(plan, i);
        error = runs->route->open(runs, i);
    }
    if (!error)
        error = fileset_create(&runs->set, plan->shapes[shape], source, runs->problem);
    for (size_t run = 0; run < plan->runs && !error; run++)
        error = play_run(runs, shape, run, results);
    for (size_t i = 0; i < plan->subject_count; i++) {
        runs->route->close(&runs->subjects[i]);
        free(runs->subjects[i].home);
        free(runs->subjects[i].stored);
        runs->subjects[i] = (struct files_subject){0};
    }
    fileset_remove(&runs->set);
    return error;
}

static uint64_t space_needed(const struct files_plan *plan)
{
    uint64_t bytes = 2 * plan->size; /* the originals, and what is read back */
    for (size_t i = 0; i < plan->subject_count && !plan->directories; i++) {
        struct server_spec spec = export_spec(plan, i);
        bytes += server_space(&spec);
    }
    return bytes;
}

int files_measure(struct bench *bench, const struct files_plan *plan, struct files_results *results)
{
    AUTO_FREE char *received = text_format("%s/received", bench->scratch.data);
    struct file_runs runs = {.bench = bench,
                             .problem = &bench->problem,
                             .plan = plan,
                             .route = plan->directories ? &directly : &through_samba,
                             .subjects = calloc(plan->subject_count, sizeof *runs.subjects),
                             .received = received};
    if (!runs.subjects)
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    int error = scratch_require_space(bench->scratch.data, space_needed(plan), &bench->problem);
    if (!error && !plan->directories)
        error = mounted_isolate(&bench->problem);
    if (!error && !plan->directories)
        error = smb_start(&runs.smb, &bench->scratch, plan->link_rate, &bench->problem);
    for (size_t shape = 0; shape < plan->shape_count && !error; shape++)
        error = play_shape(&runs, shape, results);
    smb_stop(&runs.smb);
    free(runs.subjects);
    return error;
}
