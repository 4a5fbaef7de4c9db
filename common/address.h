/* SPDX-License-Identifier: BSD-3-Clause */
/* Network addresses as admins type them. Each parser returns NULL, or what is wrong with the text.
 */
#ifndef REDOUBT_COMMON_ADDRESS_H
#define REDOUBT_COMMON_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

/* IPv4 is held in its IPv6-mapped form, so a host looks the same to either kind of listener. */
struct address {
    struct in6_addr ip;
};

struct address_range {
    struct address first;
    unsigned bits; /* of 128 */
};

struct address_text {
    char text[INET6_ADDRSTRLEN + 8];
};

struct endpoint {
    struct address address;
    unsigned port;
};

/* False for a socket that is not IP. */
bool address_from_socket(const struct sockaddr_storage *socket_address, struct address *address);
bool address_equal(const struct address *a, const struct address *b);
bool address_is_loopback(const struct address *address);
struct address_text address_format(const struct address *address);

/* 192.0.2.7, 192.0.2.0/24 or 2001:db8::/32. */
const char *address_range_parse(const char *text, struct address_range *range);
bool address_range_holds(const struct address_range *range, const struct address *address);
struct address_text address_range_format(const struct address_range *range);

/* HOST:PORT, [IPv6]:PORT or HOST. A name stands for the first address that it resolves to. */
const char *endpoint_parse(const char *text, unsigned default_port, struct endpoint *endpoint);
struct address_text endpoint_format(const struct endpoint *endpoint);
socklen_t endpoint_to_socket(const struct endpoint *endpoint, struct sockaddr_storage *out);
/* A TCP socket to listen on, or a negative errno. */
int endpoint_bind(const struct endpoint *endpoint);
/* Whether one could listen there now: 0 or a negative errno. */
int endpoint_try(const struct endpoint *endpoint);

#endif
