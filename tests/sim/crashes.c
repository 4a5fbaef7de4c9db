/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the crash simulator over consecutive seeds. docs/internals/testing.md has the options. */
#include "tests/lib/tap.h"
#include "tests/sim/sim.h"

#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CUTS_THOROUGH 10000
#define CUTS_SANITIZED 2000 /* which take about as long */
#define HANG_SECONDS 600
#define REPEATED_SEEDS 4

static const char *const event_names[EVENT_KINDS] = {
    [EVENT_CUT] = "power cuts",
    [EVENT_CUT_IN_RECOVERY] = "interrupted recoveries",
    [EVENT_KILL] = "kills",
    [EVENT_CLEAN_STOP] = "clean stops",
    [EVENT_FAILED_IO] = "I/O errors that the volume outlived",
    [EVENT_READ_ONLY] = "I/O errors that made it read-only",
    [EVENT_STALL] = "checkpoints that waited for room on the host",
    [EVENT_SHORTAGE] = "shortages of memory",
    [EVENT_START_LOST] = "recoveries from the far superblock",
    [EVENT_FAR_MOVE] = "moves of the far superblock",
    [EVENT_NO_SPACE] = "refusals for lack of space",
    [EVENT_WRITE] = "writes",
    [EVENT_WRITE_LOST] = "unflushed blocks lost",
    [EVENT_CHANGE_LOST] = "interrupted catalog changes that did not happen",
    [EVENT_CHANGE_SURVIVED] = "interrupted catalog changes that did",
    [EVENT_OVERLAP] = "steps of background work inside a read or write",
    [EVENT_SNAPSHOT] = "snapshots",
    [EVENT_DELETE] = "deletions",
    [EVENT_DELETE_REFUSED] = "deletions stopped by a lock or hold",
    [EVENT_ROLLBACK] = "rollbacks",
    [EVENT_CLONE] = "clones",
    [EVENT_RESIZE] = "resizes",
    [EVENT_RESEAL] = "cipher changes with resealing",
    [EVENT_CHECK] = "censuses beside writes",
    [EVENT_PUNCH] = "volumes that gave space back",
    [EVENT_RECEIVE] = "snapshots received",
    [EVENT_RECEIVE_RESUMED] = "transfers resumed",
    [EVENT_FAILOVER] = "promotions",
    [EVENT_ROTATION] = "rotations of the master key",
};

struct plan {
    uint64_t first_seed;
    uint64_t cuts;
    uint64_t seconds;
    bool replay;
};

static char last_words[80];

/* A crash or a hang must name its seed too. */
static void name_seed(int signal_number)
{
    (void)signal_number;
    _exit(write(STDOUT_FILENO, last_words, strlen(last_words)) < 0 ? 2 : 1);
}

static void run(uint64_t seed, bool verbose, struct tally *tally)
{
    (void)snprintf(last_words, sizeof last_words,
                   "Bail out! crash or hang; replay with --seed %" PRIu64 "\n", seed);
    alarm(HANG_SECONDS);
    sim_run_episode(seed, verbose, tally);
}

static bool parse(int argc, char **argv, struct plan *plan)
{
    static const struct option options[] = {
        {"seed", required_argument, NULL, 'r'},
        {"from", required_argument, NULL, 'f'},
        {"cuts", required_argument, NULL, 'c'},
        {"seconds", required_argument, NULL, 's'},
        {0},
    };
    int option;
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        if (option == '?')
            return false;
        char *end;
        uint64_t number = strtoull(optarg, &end, 10);
        if (end == optarg || *end != '\0')
            return false;
        plan->replay |= option == 'r';
        if (option == 'c')
            plan->cuts = number;
        else if (option == 's')
            plan->seconds = number;
        else
            plan->first_seed = number;
    }
    return optind == argc;
}

static bool repeats_itself(uint64_t first_seed)
{
    struct tally tallies[2] = {0};
    for (unsigned pass = 0; pass < 2; pass++)
        for (unsigned i = 0; i < REPEATED_SEEDS; i++)
            run(first_seed + i, false, &tallies[pass]);
    return memcmp(&tallies[0], &tallies[1], sizeof tallies[0]) == 0;
}

static void run_plan(const struct plan *plan)
{
    struct tally tally = {0};
    time_t started = time(NULL);
    uint64_t seed = plan->first_seed;
    while (tally.events[EVENT_CUT] < plan->cuts &&
           (plan->seconds == 0 || (uint64_t)(time(NULL) - started) < plan->seconds))
        run(seed++, false, &tally);

    /* Only a run of full length is sure to meet everything. */
    bool thorough = tally.events[EVENT_CUT] >= CUTS_THOROUGH;
    for (int event = 0; event < EVENT_KINDS; event++)
        if (thorough || tally.events[event] > 0)
            tap_ok(tally.events[event] > 0, "%s: %" PRIu64, event_names[event],
                   tally.events[event]);
    tap_ok(repeats_itself(plan->first_seed), "a seed gives the same disk traffic every time");
    tap_note("go on with --from %" PRIu64, seed);
}

int main(int argc, char **argv)
{
    const char *sanitizer = getenv("SANITIZER");
    struct plan plan = {.first_seed = 1,
                        .cuts = sanitizer && *sanitizer ? CUTS_SANITIZED : CUTS_THOROUGH};
    if (!parse(argc, argv, &plan)) {
        (void)fprintf(stderr, "usage: %s --seed N | [--from SEED] [--cuts N] [--seconds N]\n",
                      argv[0]);
        return 2;
    }
    /* Volumes come and go by the thousand: keep their memory rather than fault it in again. */
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    (void)signal(SIGALRM, name_seed);
    (void)signal(SIGABRT, name_seed);

    if (plan.replay) {
        run(plan.first_seed, true, &(struct tally){0});
        tap_ok(true, "seed %" PRIu64 " agrees with the model", plan.first_seed);
    } else {
        run_plan(&plan);
    }
    return tap_done();
}
