/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/tang_trust.h"

#include "admin/binding/unlocker.h"
#include "admin/cli/output.h"

int tang_trust(const char *url, bool may_ask, char **thumbprint)
{
    struct problem problem;
    if (tang_thumbprint(url, thumbprint, &problem))
        return fail("%s; nothing was changed", problem.text);
    if (!may_ask)
        return fail("nothing was changed, since %s is not trusted yet. If `tang-show-keys` prints "
                    "the same on that server, add --thumbprint=%s",
                    url, *thumbprint);
    notice("%s has the thumbprint %s", url, *thumbprint);
    return is_confirmed("Does `tang-show-keys` print the same on that server?")
               ? EXIT_DONE
               : fail("nothing was changed");
}
