/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The runs of `redoubt bench files`. Subjects take turns, in an order that rotates. A turn finishes
 * its own work, deleting and trimming included, before the next begins.
 */
#include "admin/cli/remove_tree.h"
#include "bench/command/files.h"
#include "bench/command/smb.h"
#include "bench/command/statistics.h"
#include "common/units.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SUBDIRECTORY "files"

struct subject {
    const char *name;
    struct path home;       /* the mount point, or our new subdirectory of the user's */
    struct mounted mounted; /* unused for a directory */
    const char *clamd_socket;
};

struct contest {
    struct bench *bench;
    struct problem *problem;
    const struct files_plan *plan;
    const struct route *route;
    struct subject *subjects;
    struct smb smb;
    struct fileset set;
    struct path received; /* where reads put their files */
    uint64_t turns_done;
};

/* How files get to a subject and back. Only `write` and `read` are timed. */
struct route {
    int (*open)(struct contest *contest, size_t index);
    int (*begin)(struct contest *contest, struct subject *subject);
    int (*write)(struct contest *contest, struct subject *subject);
    int (*forget)(struct contest *contest, struct subject *subject); /* what is cached */
    int (*read)(struct contest *contest, struct subject *subject);
    int (*finish)(struct contest *contest, struct subject *subject);
    void (*close)(struct subject *subject); /* also after a failure, or if never opened */
};

const char *files_subject_name(const struct files_plan *plan, size_t subject)
{
    if (plan->directories)
        return plan->directories[subject];
    return subject ? plan->ciphers.values[subject - 1]->name : UNENCRYPTED;
}

static struct path stored_files(const struct subject *subject)
{
    return path_format("%s/" SUBDIRECTORY, subject->home.text);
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

static int export_open(struct contest *contest, size_t index)
{
    struct subject *subject = &contest->subjects[index];
    struct server_spec spec = export_spec(contest->plan, index);
    int error = mounted_open(&subject->mounted, &contest->bench->scratch, &contest->plan->mounted,
                             &spec, contest->problem);
    subject->home = subject->mounted.mountpoint;
    subject->clamd_socket = index ? contest->plan->clamd_socket : NULL;
    return error;
}

static int export_begin(struct contest *contest, struct subject *subject)
{
    int error = mounted_attach(&subject->mounted, contest->problem);
    return error ? error
                 : smb_share(&contest->smb, subject->home.text, subject->name,
                             subject->clamd_socket, contest->problem);
}

static int export_write(struct contest *contest, struct subject *subject)
{
    int error = smb_copy(&contest->smb, SMB_PUT, contest->set.directory.text, subject->name,
                         SUBDIRECTORY, contest->problem);
    return error ? error : sync_filesystem(subject->home.text, contest->problem);
}

static int export_forget(struct contest *contest, struct subject *subject)
{
    int error = mounted_detach(&subject->mounted, contest->problem);
    return error ? error : export_begin(contest, subject);
}

static int export_read(struct contest *contest, struct subject *subject)
{
    return smb_copy(&contest->smb, SMB_GET, contest->received.text, subject->name, SUBDIRECTORY,
                    contest->problem);
}

static int export_finish(struct contest *contest, struct subject *subject)
{
    int error = mounted_discard(&subject->mounted, stored_files(subject).text, contest->problem);
    return error ? error : mounted_detach(&subject->mounted, contest->problem);
}

static void export_close(struct subject *subject)
{
    mounted_close(&subject->mounted);
}

static const struct route through_samba = {export_open, export_begin,  export_write, export_forget,
                                           export_read, export_finish, export_close};

static int directory_open(struct contest *contest, size_t index)
{
    struct subject *subject = &contest->subjects[index];
    struct path home = path_format("%s/redoubt-bench.XXXXXX", subject->name);
    errno = ENOENT; /* an empty name must not turn into the root directory */
    if (!subject->name[0] || !mkdtemp(home.text))
        return problem_set(contest->problem, -errno,
                           "cannot make a directory in \"%s\": %s. Give one that you can write to",
                           subject->name, error_text(-errno));
    subject->home = home;
    return scratch_require_space(home.text, contest->plan->size, contest->problem);
}

static int directory_begin(struct contest *contest, struct subject *subject)
{
    return sync_filesystem(subject->home.text, contest->problem);
}

static int directory_write(struct contest *contest, struct subject *subject)
{
    struct path stored = stored_files(subject);
    int error =
        fileset_copy(&contest->set, contest->set.directory.text, stored.text, contest->problem);
    return error ? error : fileset_sync(&contest->set, stored.text, contest->problem);
}

static int directory_forget(struct contest *contest, struct subject *subject)
{
    return fileset_evict(&contest->set, stored_files(subject).text, contest->problem);
}

static int directory_read(struct contest *contest, struct subject *subject)
{
    return fileset_copy(&contest->set, stored_files(subject).text, contest->received.text,
                        contest->problem);
}

static int directory_finish(struct contest *contest, struct subject *subject)
{
    remove_tree(stored_files(subject).text);
    return sync_filesystem(subject->home.text, contest->problem);
}

static void directory_close(struct subject *subject)
{
    if (subject->home.text[0])
        remove_tree(subject->home.text);
}

static const struct route directly = {directory_open,   directory_begin, directory_write,
                                      directory_forget, directory_read,  directory_finish,
                                      directory_close};

static int timed(struct contest *contest, struct subject *subject,
                 int (*operation)(struct contest *, struct subject *), double *seconds)
{
    double began = monotonic_seconds();
    int error = operation(contest, subject);
    *seconds = monotonic_seconds() - began;
    return error;
}

/* Whatever earlier turns left dirty is written out before the clock starts. */
static int prepare_turn(struct contest *contest, struct subject *subject)
{
    int error = contest->route->begin(contest, subject);
    if (!error)
        error = make_directory(stored_files(subject).text, contest->problem);
    if (!error)
        error = make_directory(contest->received.text, contest->problem);
    return error ? error : sync_filesystem(contest->bench->scratch.data, contest->problem);
}

static int take_turn(struct contest *contest, struct subject *subject, size_t run,
                     struct files_times *times)
{
    const struct route *route = contest->route;
    int error = prepare_turn(contest, subject);
    if (!error)
        error = mounted_start_snapshots(&subject->mounted, contest->problem);
    if (!error)
        error = timed(contest, subject, route->write, &times->seconds[FILES_WRITE][run]);
    if (!error)
        error = route->forget(contest, subject);
    if (!error)
        error = timed(contest, subject, route->read, &times->seconds[FILES_READ][run]);
    if (!error)
        error = mounted_stop_snapshots(&subject->mounted, contest->problem);
    if (!error)
        error = fileset_verify(&contest->set, contest->received.text, contest->problem);
    if (error)
        return error;
    remove_tree(contest->received.text);
    return route->finish(contest, subject);
}

static int blame(const struct subject *subject, int error, struct problem *problem)
{
    if (subject->mounted.server.pid)
        return mounted_blame(&subject->mounted, error, problem);
    const struct problem cause = *problem;
    return problem_set(problem, error, "with %s, %s", subject->name, cause.text);
}

static int show_step(struct contest *contest, const char *doing)
{
    const struct files_plan *plan = contest->plan;
    const struct file_shape *shape = &contest->set.shape;
    return bench_step(contest->bench, contest->turns_done,
                      plan->shape_count * plan->runs * plan->subject_count, "%ju x %s, %s",
                      (uintmax_t)shape->files, format_size(shape->file_bytes).text, doing);
}

static int play_run(struct contest *contest, size_t shape, size_t run,
                    struct files_results *results)
{
    size_t count = contest->plan->subject_count;
    for (size_t turn = 0; turn < count; turn++, contest->turns_done++) {
        size_t index = (run + turn) % count;
        struct subject *subject = &contest->subjects[index];
        int error = show_step(contest, path_format("run %zu, %s", run + 1, subject->name).text);
        if (!error)
            error = take_turn(contest, subject, run, &results->times[index][shape]);
        if (error)
            return blame(subject, error, contest->problem);
        results->driver = subject->mounted.driver;
    }
    return 0;
}

/* Each shape gets new volumes, so that every first run finds them empty. */
static int play_shape(struct contest *contest, size_t shape, struct files_results *results)
{
    const struct files_plan *plan = contest->plan;
    struct path source = path_format("%s/source", contest->bench->scratch.data);
    contest->set.shape = plan->shapes[shape];
    int error = show_step(contest, "preparing");
    for (size_t i = 0; i < plan->subject_count && !error; i++) {
        contest->subjects[i].name = files_subject_name(plan, i);
        error = contest->route->open(contest, i);
    }
    if (!error)
        error = fileset_create(&contest->set, plan->shapes[shape], source.text, contest->problem);
    for (size_t run = 0; run < plan->runs && !error; run++)
        error = play_run(contest, shape, run, results);
    for (size_t i = 0; i < plan->subject_count; i++) {
        contest->route->close(&contest->subjects[i]);
        contest->subjects[i] = (struct subject){0};
    }
    fileset_remove(&contest->set);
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
    struct contest contest = {.bench = bench,
                              .problem = &bench->problem,
                              .plan = plan,
                              .route = plan->directories ? &directly : &through_samba,
                              .subjects = calloc(plan->subject_count, sizeof *contest.subjects),
                              .received = path_format("%s/received", bench->scratch.data)};
    if (!contest.subjects)
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    int error = scratch_require_space(bench->scratch.data, space_needed(plan), &bench->problem);
    if (!error && !plan->directories)
        error = mounted_isolate(&bench->problem);
    if (!error && !plan->directories)
        error = smb_start(&contest.smb, &bench->scratch, plan->link_rate, &bench->problem);
    for (size_t shape = 0; shape < plan->shape_count && !error; shape++)
        error = play_shape(&contest, shape, results);
    smb_stop(&contest.smb);
    free(contest.subjects);
    return error;
}
