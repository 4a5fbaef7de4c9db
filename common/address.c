/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAPPED_BYTES 12 /* before the IPv4 address in its mapped form */
#define MAPPED_BITS (MAPPED_BYTES * 8U)
#define ALL_BITS 128U

static struct address from_ipv4(const struct in_addr *ipv4)
{
    struct address address = {.ip.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.ip.s6_addr + MAPPED_BYTES, ipv4, sizeof *ipv4);
    return address;
}

bool address_from_socket(const struct sockaddr_storage *socket_address, struct address *address)
{
    if (socket_address->ss_family == AF_INET)
        *address = from_ipv4(&((const struct sockaddr_in *)socket_address)->sin_addr);
    else if (socket_address->ss_family == AF_INET6)
        address->ip = ((const struct sockaddr_in6 *)socket_address)->sin6_addr;
    else
        return false;
    return true;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return IN6_ARE_ADDR_EQUAL(&a->ip, &b->ip);
}

static bool address_is_ipv4(const struct address *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->ip);
}

bool address_is_loopback(const struct address *address)
{
    if (address_is_ipv4(address))
        return address->ip.s6_addr[MAPPED_BYTES] == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->ip);
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {""};
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->ip.s6_addr + MAPPED_BYTES, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, &address->ip, out.text, sizeof out.text);
    return out;
}

static bool parse_between(const char *digits, unsigned least, unsigned most, unsigned *number)
{
    size_t length = strlen(digits);
    if (length == 0 || length > 5 || strspn(digits, "0123456789") != length)
        return false;
    *number = (unsigned)strtoul(digits, NULL, 10);
    return *number >= least && *number <= most;
}

static struct address masked(struct address address, unsigned bits)
{
    for (unsigned bit = bits; bit < ALL_BITS; bit++)
        address.ip.s6_addr[bit / 8] &= ~(0x80U >> bit % 8);
    return address;
}

const char *address_range_parse(const char *text, struct address_range *range)
{
    static const char *const malformed = "write an address such as 192.0.2.7 or 192.0.2.0/24";
    char host[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(text, "/");
    if (length >= sizeof host)
        return malformed;
    memcpy(host, text, length);

    struct in_addr ipv4;
    unsigned implied = 0;
    if (inet_pton(AF_INET, host, &ipv4) == 1) {
        range->first = from_ipv4(&ipv4);
        implied = MAPPED_BITS;
    } else if (inet_pton(AF_INET6, host, &range->first.ip) != 1) {
        return malformed;
    }

    unsigned bits = ALL_BITS - implied;
    if (text[length] && !parse_between(text + length + 1, 1, ALL_BITS - implied, &bits))
        return "the prefix length must be 1 to 32, or 1 to 128 for IPv6";
    range->bits = implied + bits;
    range->first = masked(range->first, range->bits);
    return NULL;
}

bool address_range_holds(const struct address_range *range, const struct address *address)
{
    struct address network = masked(*address, range->bits);
    return address_is_ipv4(address) == address_is_ipv4(&range->first) &&
           address_equal(&network, &range->first);
}

struct address_text address_range_format(const struct address_range *range)
{
    struct address_text out = address_format(&range->first);
    size_t used = strlen(out.text);
    if (range->bits < ALL_BITS)
        (void)snprintf(out.text + used, sizeof out.text - used, "/%u",
                       range->bits - (address_is_ipv4(&range->first) ? MAPPED_BITS : 0));
    return out;
}

static const char *resolve(const char *host, struct address *address)
{
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    if (getaddrinfo(host, NULL, &wanted, &found))
        return "the host is neither an address nor a known name";
    struct sockaddr_storage first = {0};
    memcpy(&first, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address_from_socket(&first, address) ? NULL : "the host has no IP address";
}

const char *endpoint_parse(const char *text, unsigned default_port, struct endpoint *endpoint)
{
    bool bracketed = text[0] == '[';
    const char *start = text + bracketed;
    size_t length = strcspn(start, bracketed ? "]" : ":");
    if (bracketed && !start[length])
        return "the closing bracket is missing";
    const char *rest = start + length + bracketed;

    char host[NI_MAXHOST] = "";
    if (length == 0 || length >= sizeof host || (*rest && (*rest != ':' || strchr(rest + 1, ':'))))
        return "write HOST:PORT, with an IPv6 address in brackets and 0.0.0.0 for every address";
    memcpy(host, start, length);
    /* The resolver would take 10809 for the address 0.0.42.57. */
    if (strspn(host, "0123456789") == length)
        return "a port needs an address before it: write HOST:PORT, with 0.0.0.0 for every address";

    endpoint->port = default_port;
    if (*rest && !parse_between(rest + 1, 1, UINT16_MAX, &endpoint->port))
        return "the port must be 1 to 65535";
    return resolve(host, &endpoint->address);
}

struct address_text endpoint_format(const struct endpoint *endpoint)
{
    struct address_text out;
    (void)snprintf(out.text, sizeof out.text,
                   address_is_ipv4(&endpoint->address) ? "%.45s:%hu" : "[%.45s]:%hu",
                   address_format(&endpoint->address).text, (uint16_t)endpoint->port);
    return out;
}

socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *out)
{
    const uint16_t port = htons((uint16_t)endpoint->port);
    const struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = endpoint->address.ip};
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = port};
    memcpy(&four.sin_addr, endpoint->address.ip.s6_addr + MAPPED_BYTES, sizeof four.sin_addr);

    const bool ipv4 = address_is_ipv4(&endpoint->address);
    const socklen_t length = ipv4 ? sizeof four : sizeof six;
    memcpy(out, ipv4 ? (const void *)&four : &six, length);
    return length;
}

int endpoint_bind(const struct endpoint *endpoint)
{
    struct sockaddr_storage where;
    const socklen_t length = endpoint_to_socket(endpoint, &where);
    const int fd = socket(where.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (fd < 0)
        return -errno;
    (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (where.ss_family == AF_INET6)
        (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (bind(fd, (struct sockaddr *)&where, length) == 0)
        return fd;
    const int error = -errno;
    close(fd);
    return error;
}

int endpoint_try(const struct endpoint *endpoint)
{
    const int fd = endpoint_bind(endpoint);
    if (fd < 0)
        return fd;
    close(fd);
    return 0;
}
