/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/rounds.h"

#include "control/client.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

struct seat {
    struct bench_server server;
    struct traffic_source source;
};

struct match {
    struct bench *bench;
    struct contest *contest;
    struct seat *seats;
    uint64_t step;
};

const char *contestant_name(const struct contestant *contestant)
{
    return contestant->cipher ? contestant->cipher->name : UNENCRYPTED;
}

const char *job_name(const struct traffic *job)
{
    if (job->random)
        return job->writes ? "random-write" : "random-read";
    return job->writes ? "write" : "read";
}

struct outcome *contest_outcome(const struct contest *contest, size_t contestant, size_t job)
{
    return &contest->outcomes[contestant * contest->job_count + job];
}

static struct server_spec spec_of(const struct contest *contest, size_t index)
{
    const struct contestant *contestant = &contest->contestants[index];
    return (struct server_spec){
        .cipher = contestant->cipher, .size = contest->size, .lz4 = contestant->lz4};
}

uint64_t contest_space(const struct contest *contest)
{
    uint64_t space = 0;
    for (size_t i = 0; i < contest->contestant_count; i++) {
        const struct server_spec spec = spec_of(contest, i);
        space += server_space(&spec);
    }
    return space;
}

static int announce(struct match *match, const char *doing, size_t index)
{
    const struct contest *contest = match->contest;
    uint64_t total = contest->contestant_count * (1 + contest->job_count * contest->rounds);
    return bench_step(match->bench, ++match->step, total, "%s: %s, %s", contest->title, doing,
                      contestant_name(&contest->contestants[index]));
}

static unsigned connections_needed(const struct contest *contest)
{
    unsigned most = 1;
    for (size_t i = 0; i < contest->job_count; i++) {
        if (contest->jobs[i].connections > most)
            most = contest->jobs[i].connections;
    }
    return most;
}

/* The status tells of the last checkpoint. */
static int ask_stored_ratio(const struct bench_server *server, double *ratio,
                            struct problem *problem)
{
    struct control *control =
        control_new(server->image, &(struct control_options){.served_only = true});
    json_t *status = NULL;
    int error = control ? control_call(control, "checkpoint", NULL, NULL, problem)
                        : problem_set(problem, -ENOMEM, "out of memory");
    if (!error)
        error = control_call(control, "status", NULL, &status, problem);
    *ratio = 1 / member_real(status, "compression_ratio");
    json_decref(status);
    control_close(control, NULL);
    return error;
}

static int start_and_fill(struct match *match, size_t index)
{
    static const struct traffic fill = {
        .writes = true, .request_bytes = 1 << 20, .connections = 1, .depth = 8};
    struct contestant *contestant = &match->contest->contestants[index];
    struct seat *seat = &match->seats[index];
    struct problem *problem = &match->bench->problem;
    const struct server_spec spec = spec_of(match->contest, index);
    int error = announce(match, "filling", index);
    if (!error)
        error = server_start(&seat->server, &match->bench->scratch, &spec, problem);
    if (error)
        return error;

    struct traffic_result ignored;
    error = traffic_connect(&seat->source, seat->server.uri, connections_needed(match->contest),
                            contestant->payload, problem);
    if (!error)
        error = traffic_run(&seat->source, &fill, INFINITY, &ignored, NULL, problem);
    if (!error && contestant->cipher)
        error = ask_stored_ratio(&seat->server, &contestant->stored_ratio, problem);
    return error ? server_blame(&seat->server, error, problem) : 0;
}

static int take_turn(struct match *match, size_t index, size_t job, unsigned round)
{
    const struct contest *contest = match->contest;
    struct seat *seat = &match->seats[index];
    struct outcome *outcome = contest_outcome(contest, index, job);
    struct traffic_result result;
    int error = announce(match, job_name(&contest->jobs[job]), index);
    if (error)
        return error;
    double cpu_before = server_cpu_seconds(&seat->server);
    error = traffic_run(&seat->source, &contest->jobs[job], contest->seconds, &result,
                        &outcome->latencies, &match->bench->problem);
    if (error)
        return server_blame(&seat->server, error, &match->bench->problem);
    outcome->cpu_seconds += server_cpu_seconds(&seat->server) - cpu_before;
    outcome->bytes += (double)result.bytes;
    outcome->throughput[round] = (double)result.bytes / result.seconds;
    return 0;
}

static int play_round(struct match *match, size_t job, unsigned round)
{
    size_t count = match->contest->contestant_count;
    uint64_t seed = arc4random();
    int error = 0;
    for (size_t i = 0; !error && i < count; i++)
        error = take_turn(match, shuffled_place(i, count, seed), job, round);
    return error;
}

int contest_run(struct bench *bench, struct contest *contest)
{
    size_t count = contest->contestant_count;
    struct match match = {bench, contest, calloc(count, sizeof *match.seats), 0};
    contest->outcomes = calloc(count * contest->job_count, sizeof *contest->outcomes);
    if (!match.seats || !contest->outcomes) {
        free(match.seats);
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    }
    int error = 0;
    for (size_t i = 0; !error && i < count; i++)
        error = start_and_fill(&match, i);
    for (size_t job = 0; !error && job < contest->job_count; job++) {
        for (unsigned round = 0; !error && round < contest->rounds; round++)
            error = play_round(&match, job, round);
    }
    for (size_t i = 0; i < count; i++) {
        traffic_close(&match.seats[i].source);
        server_ask_to_stop(&match.seats[i].server);
    }
    for (size_t i = 0; i < count; i++)
        server_stop(&match.seats[i].server);
    free(match.seats);
    return error;
}
