/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Loaded into our private tgtd, to make its log fit for fail2ban. tgt names no address when it
 * refuses a login, and prints the name that an initiator gives itself, line ends and all.
 */
#undef _FORTIFY_SOURCE
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

/* From RFC 7143. */
#define HEADER_BYTES 48
#define LOGIN_RESPONSE 0x23
#define AT_STATUS 36
#define INITIATOR_ERROR 2

static void log_refusal(int fd, const unsigned char *status)
{
    struct sockaddr_storage peer = {0};
    socklen_t length = sizeof peer;
    char address[NI_MAXHOST];
    if (getpeername(fd, (struct sockaddr *)&peer, &length) == 0 && peer.ss_family != AF_UNIX &&
        getnameinfo((struct sockaddr *)&peer, length, address, sizeof address, NULL, 0,
                    NI_NUMERICHOST) == 0)
        (void)dprintf(STDERR_FILENO,
                      "redoubt iscsi: refused %.*s: its login failed (status %02x%02x)\n",
                      (int)strcspn(address, "%"), address, status[0], status[1]);
}

/* tgt writes each header by itself. Data that looks like one can only incriminate its own reader.
 */
EXPORTED ssize_t write_watched(int fd, const void *buffer, size_t length) __asm__("write");
ssize_t write_watched(int fd, const void *buffer, size_t length)
{
    const unsigned char *header = buffer;
    if (length == HEADER_BYTES && header[0] == LOGIN_RESPONSE &&
        header[AT_STATUS] == INITIATOR_ERROR)
        log_refusal(fd, header + AT_STATUS);
    return syscall(SYS_write, fd, buffer, length);
}

/* tgt calls this only for its log, with one message at a time. */
EXPORTED int print_one_line(FILE *stream, const char *format, va_list arguments) __asm__("vfprintf")
    __attribute__((format(printf, 2, 0)));
int print_one_line(FILE *stream, const char *format, va_list arguments)
{
    char line[1024] = "";
    (void)vsnprintf(line, sizeof line, format, arguments);
    size_t length = strlen(line);
    length -= length && line[length - 1] == '\n';
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ')
            line[i] = '?';
    line[length] = '\n';
    return (int)fwrite(line, 1, length + 1, stream);
}

/* What a fortified build calls in its place. */
EXPORTED int print_one_line_checked(FILE *stream, int flag, const char *format,
                                    va_list arguments) __asm__("__vfprintf_chk")
    __attribute__((format(printf, 3, 0)));
int print_one_line_checked(FILE *stream, int flag, const char *format, va_list arguments)
{
    (void)flag;
    return print_one_line(stream, format, arguments);
}
