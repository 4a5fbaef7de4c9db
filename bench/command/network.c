/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/network.h"

#include "bench/command/task.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define NAMESPACE "/proc/thread-self/ns/net"
#define MBIT 1000000ULL
#define GBIT 1000000000ULL

const char *parse_link_rate(const char *text, uint64_t *rate)
{
    const char *fault = parse_bit_rate(text, rate);
    if (!fault && (*rate < 10 * MBIT || *rate > 100 * GBIT))
        return "give a rate from 10mbit to 100gbit, such as 1gbit or 10gbit";
    return fault;
}

/*
 * Ethernet's packet size makes headers take their share of the rate. The bucket holds two of the
 * kernel's largest segments: with a larger one, small files would outrun the link after each pause.
 * The queue is long enough never to drop.
 */
static int shape_link(uint64_t rate, struct problem *problem)
{
    struct problem cause;
    AUTO_FREE char *bits = text_format("%jubit", (uintmax_t)rate);
    int error = task_chore(WORDS("ip", "link", "set", "dev", "lo", "mtu", "1500"), &cause);
    if (!error)
        error = task_chore(WORDS("tc", "qdisc", "add", "dev", "lo", "root", "tbf", "rate", bits,
                                 "burst", "144k", "limit", "32m"),
                           &cause);
    if (error)
        problem_set(problem, error,
                    "cannot shape the link, which takes the kernel's module sch_tbf: %s. Load "
                    "that, or run without --link",
                    cause.text);
    return error;
}

static int furnish(struct network *network, uint64_t rate, struct problem *problem)
{
    network->own = open(NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (network->own < 0)
        return problem_set(problem, -errno, "cannot open " NAMESPACE ": %s", error_text(-errno));
    int error = task_chore(WORDS("ip", "link", "set", "dev", "lo", "up"), problem);
    return error || !rate ? error : shape_link(rate, problem);
}

int network_open(struct network *network, uint64_t rate, struct problem *problem)
{
    int error = task_require("ip", "iproute2", problem);
    if (error)
        return error;
    *network = (struct network){.host = open(NAMESPACE, O_RDONLY | O_CLOEXEC)};
    if (network->host < 0 || unshare(CLONE_NEWNET)) {
        error = problem_set(problem, -errno,
                            "cannot make a network namespace to keep the servers private: %s. In a "
                            "container, this takes CAP_SYS_ADMIN",
                            error_text(-errno));
    } else {
        error = furnish(network, rate, problem);
        network_leave(network);
    }
    if (error)
        network_close(network);
    return error;
}

static int raise_link(const char *link, const char *address, struct problem *problem)
{
    int error = task_chore(WORDS("ip", "address", "add", address, "dev", link), problem);
    return error ? error : task_chore(WORDS("ip", "link", "set", "dev", link, "up"), problem);
}

static int join(const struct network *far, struct problem *problem)
{
    AUTO_FREE char *namespace = text_format("/proc/%d/fd/%d", getpid(), far->own);
    int error = task_chore(WORDS("ip", "link", "add", "name", "near", "type", "veth", "peer",
                                 "name", "far", "netns", namespace),
                           problem);
    if (!error)
        error = raise_link("near", PAIR_NEAR_ADDRESS "/24", problem);
    if (!error)
        error = network_enter(far, problem);
    if (error)
        return error;
    error = raise_link("far", PAIR_FAR_ADDRESS "/24", problem);
    network_leave(far);
    return error;
}

int network_open_pair(struct network *far, struct problem *problem)
{
    struct network near = {0};
    int error = network_open(&near, 0, problem);
    if (!error)
        error = network_enter(&near, problem);
    network_close(&near);
    if (!error)
        error = network_open(far, 0, problem);
    return error ? error : join(far, problem);
}

void network_close(struct network *network)
{
    if (network->own > 0)
        close(network->own);
    if (network->host > 0)
        close(network->host);
    *network = (struct network){0};
}

int network_enter(const struct network *network, struct problem *problem)
{
    if (setns(network->own, CLONE_NEWNET) == 0)
        return 0;
    return problem_set(problem, -errno, "cannot enter the private network: %s", error_text(-errno));
}

void network_leave(const struct network *network)
{
    /* Should it fail, we stay where nothing can be harmed. */
    (void)setns(network->host, CLONE_NEWNET);
}
