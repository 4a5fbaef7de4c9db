/* SPDX-License-Identifier: BSD-3-Clause */
/* For how long an iSCSI host keeps its place. */
#include "admin/fileserver/iscsi/seat.h"
#include "tests/lib/tap.h"

#define MINUTE ((uint64_t)60000)

static struct writer_seat seat;

static bool takes(const char *host, uint64_t now_ms)
{
    AUTO_FREE char *holder = NULL;
    return seat_take(&seat, host, now_ms, &holder);
}

int main(void)
{
    seat.file = text_format("%s/holder", g_get_tmp_dir());
    tap_ok(takes("iqn.a", 0) && !takes("iqn.b", 999 * MINUTE), "a session holds it for any time");
    seat_leave(&seat, false, 1000 * MINUTE);
    tap_ok(!takes("iqn.b", 1014 * MINUTE), "a broken link holds it for 14 minutes");
    tap_ok(takes("iqn.b", 1015 * MINUTE) && !takes("iqn.a", 1015 * MINUTE), "and not for 15");
    tap_ok(takes("IQN.B", 1016 * MINUTE), "a name's case does not matter");
    seat_close(&seat, true);
    return tap_done();
}
