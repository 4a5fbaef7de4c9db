/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt detach */
#include "admin/attach/attachment.h"
#include "admin/share/sharing.h"
#include "common/units.h"

#include <errno.h>
#include <unistd.h>

#define CLIENTS_LEAVE_MS 15000

/* Samba's processes let go of the filesystem a moment after they are told to. */
static int unmount_shared(const struct attachment *attachment, struct problem *problem)
{
    bool shared = sharing_pause(attachment);
    uint64_t deadline = monotonic_ms() + (shared ? CLIENTS_LEAVE_MS : 0);
    int error;
    while ((error = attachment_unmount(attachment, false, problem)) == -EBUSY &&
           monotonic_ms() < deadline)
        sleep_ms(50);
    if (error && shared)
        sharing_resume(attachment);
    return error;
}

static int run(struct invocation *invocation)
{
    if (geteuid() != 0)
        return fail("detach needs root; run it with sudo");
    struct attachment attachment;
    struct problem problem;
    if (attachment_open(invocation->operands[0], &attachment, &problem))
        return fail("%s", problem.text);

    catch_interrupts();
    struct path loss;
    int error = unmount_shared(&attachment, &problem);
    if (!error) {
        sharing_stop(&attachment);
        error = attachment_remove(&attachment, false, &loss, &problem);
    }
    attachment_close(&attachment);
    if (error)
        return fail("%s", problem.text);
    if (loss.text[0])
        notice("detached, but it %s", loss.text);
    return EXIT_DONE;
}

static const struct command detach = {
    .name = "detach",
    .operands = "MOUNTPOINT",
    .group = GROUP_FILE_SERVER,
    .summary = "Unmount what attach mounted",
    .details = "Closes its Samba share and Previous Versions first. Works after the server has "
               "died, and then says whether writes may have been lost.",
    .example = "redoubt detach /srv/office",
    .run = run,
};
COMMAND(detach)
