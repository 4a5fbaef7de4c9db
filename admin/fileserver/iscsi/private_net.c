/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/private_net.h"

#include "common/units.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/ipv6.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
#define ADDRESS_LIMIT_MS 10000

static int add_address(int fd, const struct sockaddr_storage *where)
{
    if (where->ss_family == AF_INET6) {
        struct in6_ifreq request = {.ifr6_addr = ((const struct sockaddr_in6 *)where)->sin6_addr,
                                    .ifr6_prefixlen = 128,
                                    .ifr6_ifindex = (int)if_nametoindex("lo")};
        return ioctl(fd, SIOCSIFADDR, &request);
    }
    struct ifreq request = {.ifr_name = "lo:portal"};
    memcpy(&request.ifr_addr, where, sizeof request.ifr_addr);
    return ioctl(fd, SIOCSIFADDR, &request);
}

static int set_up_loopback(const struct endpoint *portal)
{
    struct sockaddr_storage where;
    endpoint_to_socket(portal, &where);
    const int fd = socket(where.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int error = ioctl(fd, SIOCSIFFLAGS, &up) ? -errno : 0;
    if (!error && endpoint_try(portal) && add_address(fd, &where) && errno != EEXIST)
        error = -errno;
    close(fd);
    if (error)
        return error;

    /* An IPv6 address takes a moment. */
    const uint64_t deadline = monotonic_ms() + ADDRESS_LIMIT_MS;
    while ((error = endpoint_try(portal)) == -EADDRNOTAVAIL && monotonic_ms() < deadline)
        sleep_ms(10);
    return error;
}

static int create(const struct endpoint *portal, struct private_net *net)
{
    net->outside = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (net->outside < 0 || unshare(CLONE_NEWNET))
        return -errno;
    net->inside = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    const int error = net->inside < 0 ? -errno : set_up_loopback(portal);
    private_net_leave(net);
    return error;
}

int private_net_open(const struct endpoint *portal, struct private_net *net,
                     struct problem *problem)
{
    *net = (struct private_net){-1, -1};
    const int error = create(portal, net);
    if (error)
        problem_set(problem, error,
                    "cannot make a network namespace for the target: %s. A container or a unit "
                    "must allow that, and grant CAP_SYS_ADMIN and CAP_NET_ADMIN",
                    error_text(error));
    return error;
}

void private_net_close(const struct private_net *net)
{
    if (net->outside >= 0)
        close(net->outside);
    if (net->inside >= 0)
        close(net->inside);
}

/* To go on in the wrong one could open the disk to everybody. */
static void move_to(int namespace)
{
    if (setns(namespace, CLONE_NEWNET))
        err(EXIT_FAILURE, "cannot change the network namespace");
}

void private_net_enter(const struct private_net *net)
{
    move_to(net->inside);
}

void private_net_leave(const struct private_net *net)
{
    move_to(net->outside);
}
