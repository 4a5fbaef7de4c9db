/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/link_errors.h"

#include "common/bytes.h"
#include "common/escape.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define READS_MAX 256 /* a full pipe's worth: endless talk must not keep the link waiting */

int link_errors_open(struct link_errors *errors)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -errno;
    *errors = (struct link_errors){.pipe = ends[0]};
    (void)fcntl(errors->pipe, F_SETFL, O_NONBLOCK);
    return ends[1];
}

void link_errors_pass_on(struct link_errors *errors)
{
    char piece[256];
    for (unsigned i = 0; i < READS_MAX; i++) {
        const ssize_t got = read(errors->pipe, piece, sizeof piece - 1);
        if (got <= 0)
            return;
        (void)!write(STDERR_FILENO, piece, (size_t)got);
        piece[got] = '\0';
        const size_t had = strlen(errors->last), adding = strlen(piece);
        const size_t dropped = excess(had + adding + 1, sizeof errors->last);
        memmove(errors->last, errors->last + dropped, had - dropped);
        memcpy(errors->last + had - dropped, piece, adding + 1);
    }
}

struct problem link_errors_quote(struct link_errors *errors, const char *output)
{
    struct problem said;
    link_errors_pass_on(errors);
    problem_set(&said, 0, "%s %s", output, errors->last);
    char *out = said.text;
    for (const char *in = said.text; *in; in++) {
        if (!strchr(" \t\r\n", *in))
            *out++ = *in;
        else if (out > said.text && out[-1] != ' ')
            *out++ = ' ';
    }
    while (out > said.text && strchr(" .", out[-1]))
        out--;
    *out = '\0';
    text_make_printable(said.text);
    return said;
}

void link_errors_close(struct link_errors *errors)
{
    if (errors->pipe < 0)
        return;
    link_errors_pass_on(errors);
    close(errors->pipe);
    errors->pipe = -1;
}
