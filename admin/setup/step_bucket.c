/* SPDX-License-Identifier: BSD-3-Clause */
/* A replica in S3. Its first copy may take weeks, so the snapshotter makes that too. */
#include "admin/setup/step_bucket.h"

#include "admin/remote/destination_probe.h"
#include "admin/remote/s3/s3_account.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/setting_edits.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"
#include "crypto/secret.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNFINISHED "bucket"
#define ANSWER_MS 30000
#define POLL_MS 200
#define FIRST_COPY_MS MINUTE_MS

const struct policy_replica *policy_bucket(struct setup *setup)
{
    const struct policy_replica *found = NULL;
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        const struct policy_replica *replica = &setup->policy.replicas[i];
        if (policy_replica_is_bucket(replica) &&
            (!found || !g_strcmp0(replica_address(setup, replica), setup->bucket.address)))
            found = replica;
    }
    return found;
}

const char *stored_login_file(struct setup *setup)
{
    const struct policy_replica *bucket = policy_bucket(setup);
    AUTO_FREE char *file = bucket ? policy_expand(bucket->credentials, setup->name) : NULL;
    return file && path_exists(file) ? setup_text(setup, "%s", file) : NULL;
}

const char *bucket_login_in_memory(struct setup *setup, int *fd, struct problem *problem)
{
    const size_t length = strlen(setup->bucket.login);
    *fd = memfd_create("login", MFD_CLOEXEC);
    if (*fd >= 0 && fchmod(*fd, 0600) == 0 &&
        write(*fd, setup->bucket.login, length) == (ssize_t)length)
        return setup_text(setup, "/proc/self/fd/%d", *fd);
    problem_set(problem, -errno, "cannot hold the bucket's login: %s", error_text(-errno));
    if (*fd >= 0)
        close(*fd);
    return NULL;
}

const char *bucket_server_variables(struct setup *setup, const char *address)
{
    struct problem problem;
    struct s3_account *account = NULL;
    int fd = -1;
    const char *file = setup->bucket.login ? bucket_login_in_memory(setup, &fd, &problem)
                                           : stored_login_file(setup);
    const bool is_known = file && s3_account_load(address, file, true, &account, &problem) == 0;
    const char *text = setup_text(setup, "AWS_ENDPOINT_URL=%s AWS_REGION=%s",
                                  is_known ? account->endpoint : "ENDPOINT",
                                  is_known ? account->region : "REGION");
    secret_free(account);
    if (file && fd >= 0)
        close(fd);
    return text;
}

static bool holds_login(struct setup *setup)
{
    const char *file = stored_login_file(setup);
    return file && host_file_holds(setup, file, setup->bucket.login) &&
           (!setup->bucket.authority ||
            host_file_holds(setup, setup_file(setup, "s3-ca.pem"), setup->bucket.authority));
}

/* What the volume's status says of the bucket, or NULL. */
static json_t *bucket_state(struct setup *setup)
{
    json_t *status = ask_volume(setup->volume, "status", NULL), *replica, *found = NULL;
    size_t i;
    json_array_foreach(json_object_get(status, "replicas"), i, replica)
    {
        if (!found && !strcmp(member_text(replica, "destination"), setup->bucket.address))
            found = json_incref(replica);
    }
    json_decref(status);
    return found;
}

/* A policy may be left from an earlier volume of this name, so the volume must know of it too. */
static bool is_handed_over(struct setup *setup)
{
    const struct policy_replica *bucket = policy_bucket(setup);
    json_t *state = bucket_state(setup);
    const bool is_followed = member_flag(state, "scheduled") && !*member_text(state, "error");
    json_decref(state);
    return is_followed && bucket &&
           !strcmp(replica_address(setup, bucket), setup->bucket.address) &&
           bucket->allow_http == setup->bucket.allow_http && holds_login(setup) &&
           !reminder_is_set(setup, UNFINISHED);
}

static void print_remark(const char *text)
{
    notice("%s", text);
}

static int check_vacant(struct peer *bucket, struct problem *problem)
{
    json_t *place = NULL;
    int error = peer_call(bucket, "replica.place", NULL, &place, problem);
    if (!error && !member_flag(place, "vacant"))
        error = problem_set(problem, -EEXIST,
                            "it holds a replica already. Name another prefix, or to bring a lost "
                            "volume back from it, follow your recovery sheet");
    json_decref(place);
    return error;
}

/* The volume knows a replica by its address alone, so it would forget the first one's locks. */
static int check_same_bucket(struct setup *setup, struct peer *bucket, struct problem *problem)
{
    json_t *state = bucket_state(setup), *place = NULL;
    int error = *member_text(state, "snapshot")
                    ? peer_call(bucket, "replica.place", NULL, &place, problem)
                    : 0;
    if (member_flag(place, "vacant"))
        error = problem_set(problem, -EEXIST,
                            "the volume has a replica at that address, but this login finds none. "
                            "For another provider, name another prefix. If the earlier replica is "
                            "gone or retired, first run `redoubt replicate %s %s --forget`",
                            setup->volume, setup->bucket.address);
    json_decref(place);
    json_decref(state);
    return error;
}

static int open_source_for(struct setup *setup, struct replication *job, struct problem *problem)
{
    if (!volume_is_there(setup))
        return check_vacant(job->replica, problem);
    return check_same_bucket(setup, job->replica, problem)
               ?: peer_open(&(struct peer_options){.address = setup->volume}, &job->source,
                            problem);
}

static int try_bucket(struct setup *setup, const char *login_file, struct problem *problem)
{
    const struct peer_options bucket = {
        .address = setup->bucket.address,
        .timeout_ms = ANSWER_MS,
        .control.role = ROLE_RECEIVER,
        .bucket = {.credentials = login_file, .allow_http = setup->bucket.allow_http}};
    struct replication job = {.replica_address = setup->bucket.address,
                              .to_bucket = !setup->bucket.only_look,
                              .notice = print_remark};
    const int error = peer_open(&bucket, &job.replica, problem)
                          ?: open_source_for(setup, &job, problem)
                          ?: destination_probe(&job, problem);
    (void)peer_close(job.replica, NULL);
    (void)peer_close(job.source, NULL);
    return error;
}

static int check_bucket(struct setup *setup, struct problem *problem)
{
    if (!setup->bucket.address || is_handed_over(setup))
        return 0;
    if (!policy_bucket(setup) &&
        policy_replica_is_set(&setup->policy.replicas[POLICY_REPLICAS_MAX - 1]))
        return problem_set(problem, -ENOSPC, "%s has no room for another named replica",
                           setup->policy_file);
    struct problem cause;
    int fd;
    const char *file = bucket_login_in_memory(setup, &fd, problem);
    if (!file)
        return -ENOMEM;
    const int error = try_bucket(setup, file, &cause);
    close(fd);
    return error
               ? problem_set(problem, error, "cannot use %s: %s", setup->bucket.address, cause.text)
               : 0;
}

static const char *replaced_bucket(struct setup *setup)
{
    const char *old = replica_address(setup, policy_bucket(setup));
    return strcmp(old, setup->bucket.address) != 0 ? old : "";
}

static enum step_state look_at_bucket(struct setup *setup, const char **what)
{
    if (!setup->bucket.address)
        return STEP_UNWANTED;
    const char *old = replaced_bucket(setup);
    *what = setup_text(setup, "keep a locked replica at %s%s%s", setup->bucket.address,
                       *old ? ", in place of " : "", old);
    return done_if(is_handed_over(setup));
}

/* The usual file may hold the only key of another bucket. */
static const char *login_file_for(struct setup *setup, const struct policy_replica *bucket,
                                  const char *name)
{
    const char *usual = setup_file(setup, "s3-credentials");
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        const struct policy_replica *other = &setup->policy.replicas[i];
        AUTO_FREE char *file = policy_expand(other->credentials, setup->name);
        if (other != bucket && !g_strcmp0(file, usual))
            return setup_file(setup,
                              setup_text(setup, "%s.s3-credentials", *name ? name : "replication"));
    }
    return usual;
}

static int hand_over(struct setup *setup, struct problem *problem)
{
    const struct policy_replica *earlier = policy_bucket(setup);
    const char *name = earlier ? earlier->name : "bucket";
    const char *section = replica_section(setup, name);
    const char *file = login_file_for(setup, earlier, name);
    if (!earlier || *replaced_bucket(setup))
        policy_set(setup, section, "to", setup->bucket.address);
    if (g_strcmp0(stored_login_file(setup), file) != 0)
        policy_set(setup, section, "credentials", file);
    if (setup->bucket.allow_http)
        policy_set(setup, section, "allow-http", "yes");
    const int error = setup->bucket.authority
                          ? put_host_file(setup_file(setup, "s3-ca.pem"), setup->bucket.authority,
                                          FOR_SERVER, problem)
                          : 0;
    return error ?: policy_reread(setup, problem)
               ?: unit_outdate(setup, SNAPSHOTTER_UNIT, problem)
               ?: put_host_file(file, setup->bucket.login, FOR_SERVER, problem)
               ?: put_host_file(setup->policy_file, setup->policy_text, FOR_SERVER, problem)
               ?: unit_bring_up(setup, SNAPSHOTTER_UNIT, problem);
}

static bool has_news(const json_t *state, const json_t *before, const char *key)
{
    return *member_text(state, key) &&
           strcmp(member_text(state, key), member_text(before, key)) != 0;
}

/* An error stays on record until a run ends, but a snapshotter knows only of its own runs. */
static bool snapshotter_has_failed(struct setup *setup)
{
    json_t *status = ask_volume(setup->volume, "status", NULL);
    const json_t *failures = json_object_get(json_object_get(status, "snapshotter"), "failures");
    const char *job = replica_section(setup, policy_bucket(setup)->name);
    const bool has_failed = json_object_get(failures, job);
    json_decref(status);
    return has_failed;
}

/* This shows that it also works for the snapshotter's account, and in its sandbox. */
static int await_first_run(struct setup *setup, const json_t *before, struct problem *problem)
{
    const uint64_t began = monotonic_ms();
    json_t *state = NULL;
    while (!has_news(state, before, "error") && !has_news(state, before, "last_success") &&
           !interrupted() && monotonic_ms() - began < FIRST_COPY_MS) {
        sleep_ms(POLL_MS);
        json_decref(state);
        state = bucket_state(setup);
    }
    int error = 0;
    const bool has_arrived = has_news(state, before, "last_success");
    if (!has_arrived && *member_text(state, "error") &&
        (has_news(state, before, "error") || snapshotter_has_failed(setup)))
        error = problem_set(problem, -EIO, "the snapshotter cannot copy to the bucket: %s",
                            member_text(state, "error"));
    else if (!has_arrived)
        notice(
            "the copy to the bucket goes on by itself; `redoubt status %s` shows when it is there",
            setup->volume);
    json_decref(state);
    return error;
}

static int make_bucket_replica(struct setup *setup, struct problem *problem)
{
    const char *old = replaced_bucket(setup);
    json_t *before = bucket_state(setup);
    const int error = reminder_set(setup, UNFINISHED, problem)
                          ?: hand_over(setup, problem)
                          ?: await_first_run(setup, before, problem)
                          ?: reminder_clear(setup, UNFINISHED, problem);
    json_decref(before);
    setup->bucket.has_begun_run = !error;
    if (!error && *old)
        notice("nothing renews the locks in %s now. If it is retired, run `redoubt replicate %s %s "
               "--forget`",
               old, setup->volume, old);
    return error;
}

const struct setup_step bucket_step = {.roles = STORAGE_HOST,
                                       .check = check_bucket,
                                       .look = look_at_bucket,
                                       .run = make_bucket_replica,
                                       .is_aside = true};
