/* SPDX-License-Identifier: BSD-3-Clause */
/* The parsers and choices behind attach and share that need no server. */
#include "admin/fileserver/relay/export.h"
#include "admin/fileserver/share/version_choice.h"
#include "admin/fileserver/share/version_names.h"
#include "common/address.h"
#include "tests/lib/tap.h"

#include <stdlib.h>
#include <string.h>

#define DAY ((int64_t)86400)
#define STEP 900
#define HISTORY (90 * DAY / STEP)
#define LIMIT 20

static bool holds(const char *network, const char *host)
{
    struct address_range range, single;
    return !address_range_parse(network, &range) && !address_range_parse(host, &single) &&
           address_range_holds(&range, &single.first);
}

static void test_addresses(void)
{
    tap_ok(holds("192.0.2.77/26", "192.0.2.64") && holds("192.0.2.77/26", "192.0.2.127") &&
               !holds("192.0.2.77/26", "192.0.2.63") && !holds("192.0.2.77/26", "192.0.2.128"),
           "a network ends where its prefix says");
    tap_ok(holds("192.0.2.0/24", "::ffff:192.0.2.1"), "a mapped address is the same host");
    tap_ok(holds("2001:db8::/32", "2001:db8:1::1") && !holds("::/1", "192.0.2.1"),
           "an IPv6 network holds only IPv6 hosts");

    struct address_range range;
    const char *const bad[] = {"", "1.2.3", "1.2.3.4/", "1.2.3.4/0", "::1/129", "1.2.3.4/8,all"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        tap_ok(address_range_parse(bad[i], &range) != NULL, "\"%s\" is no network", bad[i]);

    struct endpoint endpoint;
    tap_ok(!endpoint_parse("[::1]", 3260, &endpoint) && address_is_loopback(&endpoint.address) &&
               !strcmp(endpoint_format(&endpoint).text, "[::1]:3260"),
           "an endpoint gets its default port");
    const char *const malformed[] = {":80", "::1", "[::1", "[::1]80", "127.0.0.1:", "127.0.0.1:0"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
        tap_ok(endpoint_parse(malformed[i], 1, &endpoint) != NULL, "\"%s\" is no endpoint",
               malformed[i]);
}

static void test_descriptions(void)
{
    struct export_identity identity =
        export_identity_parse("new=1  grid=9 id=ab/../c kind=snapshot time=1700000000");
    tap_ok(!strcmp(identity.id, "ab") && identity.time == 1700000000 && !identity.volume[0],
           "a description yields whole keys and plain values only");
    tap_ok(export_identity_parse("time=99999999999999999999999").time == 0,
           "an absurd time is dropped");
}

static void test_spread(void)
{
    static struct version_candidate all[HISTORY];
    static bool chosen[HISTORY], before[HISTORY];
    for (size_t i = 0; i < HISTORY; i++)
        all[i] = (struct version_candidate){20000 * DAY + (int64_t)i * STEP, true, false};

    size_t count = 0, changed = 0, oldest = HISTORY - 1;
    version_choose(all, HISTORY - 1, LIMIT, before);
    version_choose(all, HISTORY, LIMIT, chosen);
    for (size_t i = HISTORY; i--;) {
        count += chosen[i];
        changed += chosen[i] && !before[i];
        oldest = chosen[i] ? i : oldest;
    }
    tap_ok(count == LIMIT && chosen[HISTORY - 1], "the limit is filled, the newest included");
    tap_ok(all[HISTORY - 1].time - all[oldest].time > 60 * DAY, "the choice reaches months back");
    tap_ok(changed <= 2, "a new snapshot changes little");

    struct version_candidate close[] = {{5, true, false}, {5, true, false}, {6, true, false}};
    version_choose(close, 3, LIMIT, chosen);
    tap_ok(chosen[0] && !chosen[1] && chosen[2], "one second yields one version");
    close[1].is_last_clean = true;
    version_choose(close, 3, LIMIT, chosen);
    tap_ok(!chosen[0] && chosen[1] && chosen[2], "which is the last clean one, if that is in it");

    for (size_t i = HISTORY - 70; i < HISTORY - 3; i++)
        all[i].is_on_line = false;
    version_choose(all, HISTORY, LIMIT, chosen);
    tap_ok(!memchr(chosen + HISTORY - 70, true, 67), "what a rollback left behind is not chosen");
    version_choose(all, HISTORY, 2, chosen);
    tap_ok(chosen[HISTORY - 71] && chosen[HISTORY - 1], "what it went back to always is");
}

static void test_local_names(void)
{
    const time_t clocks_go_back = 1792890000;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
    tzset();
    tap_ok(
        !strcmp(version_local_name(clocks_go_back - 1800).text, "2026-10-25 02.30.00") &&
            !strcmp(version_local_name(clocks_go_back + 1800).text, "2026-10-25 02.30.00 +0100") &&
            !strcmp(version_local_name(clocks_go_back + 3600).text, "2026-10-25 03.00.00"),
        "the hour that comes twice has names of its own");
}

int main(void)
{
    test_addresses();
    test_descriptions();
    test_spread();
    test_local_names();
    return tap_done();
}
