/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/nbd_resize.h"

#include <errno.h>
#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct netlink_message {
    struct nlmsghdr header;
    struct genlmsghdr command; /* in an acknowledgement, the error number */
    uint8_t attributes[4096];
};

static struct netlink_message message_for(uint16_t family, uint8_t command, uint16_t flags)
{
    return (struct netlink_message){.header = {.nlmsg_len = NLMSG_LENGTH(GENL_HDRLEN),
                                               .nlmsg_type = family,
                                               .nlmsg_flags = NLM_F_REQUEST | flags},
                                    .command = {.cmd = command, .version = 1}};
}

static void add_attribute(struct netlink_message *message, uint16_t type, const void *value,
                          uint16_t length)
{
    const struct nlattr attribute = {.nla_len = NLA_HDRLEN + length, .nla_type = type};
    uint8_t *end = message->attributes + message->header.nlmsg_len - NLMSG_LENGTH(GENL_HDRLEN);
    memcpy(end, &attribute, sizeof attribute);
    memcpy(end + NLA_HDRLEN, value, length);
    message->header.nlmsg_len += NLA_ALIGN(attribute.nla_len);
}

/* Replaces the message by the kernel's answer. */
static int exchange(int kernel, struct netlink_message *message)
{
    if (send(kernel, message, message->header.nlmsg_len, 0) < 0 ||
        TEMP_FAILURE_RETRY(recv(kernel, message, sizeof *message, 0)) < 0)
        return -errno;
    int error = 0;
    if (message->header.nlmsg_type == NLMSG_ERROR)
        memcpy(&error, &message->command, sizeof error);
    return error;
}

/* The number that the driver has been given, or a negative errno. */
static int find_family(int kernel)
{
    struct netlink_message message = message_for(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 0);
    add_attribute(&message, CTRL_ATTR_FAMILY_NAME, NBD_GENL_FAMILY_NAME,
                  sizeof NBD_GENL_FAMILY_NAME);
    const int error = exchange(kernel, &message);
    if (error)
        return error;
    struct {
        struct nlattr head;
        uint16_t value;
    } found;
    for (size_t at = 0; at + sizeof found <= sizeof message.attributes;
         at += NLA_ALIGN(found.head.nla_len)) {
        memcpy(&found, message.attributes + at, sizeof found);
        if (!found.head.nla_len)
            break;
        if (found.head.nla_type == CTRL_ATTR_FAMILY_ID)
            return found.value;
    }
    return -EPROTO;
}

int nbd_device_resize(uint32_t index, uint64_t size)
{
    const int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC);
    if (kernel < 0)
        return -errno;
    const int family = find_family(kernel);
    struct netlink_message message = message_for(family, NBD_CMD_RECONFIGURE, NLM_F_ACK);
    add_attribute(&message, NBD_ATTR_INDEX, &index, sizeof index);
    add_attribute(&message, NBD_ATTR_SIZE_BYTES, &size, sizeof size);
    const int error = family < 0 ? family : exchange(kernel, &message);
    close(kernel);
    return error;
}
