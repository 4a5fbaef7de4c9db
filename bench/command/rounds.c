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
    struct rounds *rounds;
    struct seat *seats;
    uint64_t step;
};

const char *entrant_name(const struct entrant *entrant)
{
    return entrant->cipher ? entrant->cipher->name : UNENCRYPTED;
}

const char *job_name(const struct traffic *job)
{
    if (job->random)
        return job->writes ? "random-write" : "random-read";
    return job->writes ? "write" : "read";
}

struct outcome *rounds_outcome(const struct rounds *rounds, size_t entrant, size_t job)
{
    return &rounds->outcomes[entrant * rounds->job_count + job];
}

static struct server_spec spec_of(const struct rounds *rounds, size_t index)
{
    const struct entrant *entrant = &rounds->entrants[index];
    return (struct server_spec){
        .cipher = entrant->cipher, .size = rounds->size, .lz4 = entrant->lz4};
}

uint64_t rounds_space(const struct rounds *rounds)
{
    uint64_t space = 0;
    for (size_t i = 0; i < rounds->entrant_count; i++) {
        const struct server_spec spec = spec_of(rounds, i);
        space += server_space(&spec);
    }
    return space;
}

static int announce(struct match *match, const char *doing, size_t index)
{
    const struct rounds *rounds = match->rounds;
    uint64_t total = rounds->entrant_count * (1 + rounds->job_count * rounds->round_count);
    return bench_step(match->bench, ++match->step, total, "%s: %s, %s", rounds->title, doing,
                      entrant_name(&rounds->entrants[index]));
}

static unsigned connections_needed(const struct rounds *rounds)
{
    unsigned most = 1;
    for (size_t i = 0; i < rounds->job_count; i++) {
        if (rounds->jobs[i].connections > most)
            most = rounds->jobs[i].connections;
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
    struct entrant *entrant = &match->rounds->entrants[index];
    struct seat *seat = &match->seats[index];
    struct problem *problem = &match->bench->problem;
    const struct server_spec spec = spec_of(match->rounds, index);
    int error = announce(match, "filling", index);
    if (!error)
        error = server_start(&seat->server, &match->bench->scratch, &spec, problem);
    if (error)
        return error;

    struct traffic_result ignored;
    error = traffic_connect(&seat->source, seat->server.uri, connections_needed(match->rounds),
                            entrant->payload, problem);
    if (!error)
        error = traffic_run(&seat->source, &fill, INFINITY, &ignored, NULL, problem);
    if (!error && entrant->cipher)
        error = ask_stored_ratio(&seat->server, &entrant->stored_ratio, problem);
    return error ? server_blame(&seat->server, error, problem) : 0;
}

static int take_turn(struct match *match, size_t index, size_t job, unsigned round)
{
    const struct rounds *rounds = match->rounds;
    struct seat *seat = &match->seats[index];
    struct outcome *outcome = rounds_outcome(rounds, index, job);
    struct traffic_result result;
    int error = announce(match, job_name(&rounds->jobs[job]), index);
    if (error)
        return error;
    double cpu_before = server_cpu_seconds(&seat->server);
    error = traffic_run(&seat->source, &rounds->jobs[job], rounds->seconds, &result,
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
    size_t count = match->rounds->entrant_count;
    uint64_t seed = arc4random();
    int error = 0;
    for (size_t i = 0; !error && i < count; i++)
        error = take_turn(match, shuffled_place(i, count, seed), job, round);
    return error;
}

int rounds_run(struct bench *bench, struct rounds *rounds)
{
    size_t count = rounds->entrant_count;
    struct match match = {bench, rounds, calloc(count, sizeof *match.seats), 0};
    rounds->outcomes = calloc(count * rounds->job_count, sizeof *rounds->outcomes);
    if (!match.seats || !rounds->outcomes) {
        free(match.seats);
        return problem_set(&bench->problem, -ENOMEM, "out of memory");
    }
    int error = 0;
    for (size_t i = 0; !error && i < count; i++)
        error = start_and_fill(&match, i);
    for (size_t job = 0; !error && job < rounds->job_count; job++) {
        for (unsigned round = 0; !error && round < rounds->round_count; round++)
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
