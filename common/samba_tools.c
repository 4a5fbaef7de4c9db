/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/samba_tools.h"

#include <errno.h>
#include <string.h>

int samba_run(const char *configuration, const char *const *command, const struct child_job *job,
              struct problem *problem)
{
    const bool as_operand = strcmp(command[0], "testparm") == 0;
    struct words argv = {0};
    words_add(&argv, "%s", command[0]);
    if (configuration && !as_operand)
        words_add(&argv, "--configfile=%s", configuration);
    words_add_all(&argv, command + 1);
    if (configuration && as_operand)
        words_add(&argv, "%s", configuration);
    const int status = child_run(argv.list, job, problem);
    words_free(&argv);
    return status > 0 ? -EIO : status;
}

int samba_tell(const char *configuration, const char *message, const char *argument,
               uint64_t timeout_ms, struct problem *problem)
{
    return samba_run(configuration, WORDS("smbcontrol", "--", "smbd", message, argument),
                     &(struct child_job){.timeout_ms = timeout_ms}, problem);
}
