/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt diff. Extents are printed as their pages arrive, since there may be many millions. */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *const changes[] = {"added", "modified", "removed", "unreadable"};
enum {
    UNREADABLE = 3,
    CHANGE_KINDS
};

struct diff_listing {
    bool json;
    bool summary_only;
    uint64_t extents;
    uint64_t bytes[CHANGE_KINDS];
};

static void print_extent(const struct diff_listing *listing, const json_t *extent)
{
    if (listing->json) {
        printf("%s\n    ", listing->extents ? "," : "");
        (void)json_dumpf(extent, stdout, 0);
        return;
    }
    if (listing->extents == 0)
        printf("%16s %16s  %s\n", "OFFSET", "LENGTH", "CHANGE");
    printf("%16" PRIu64 " %16" PRIu64 "  %s\n", member_number(extent, "offset"),
           member_number(extent, "length"), member_text(extent, "change"));
}

static void take_page(struct diff_listing *listing, const json_t *page)
{
    size_t index;
    const json_t *extent;
    json_array_foreach(json_object_get(page, "extents"), index, extent)
    {
        if (!listing->summary_only)
            print_extent(listing, extent);
        listing->extents++;
        for (size_t kind = 0; kind < CHANGE_KINDS; kind++) {
            if (strcmp(member_text(extent, "change"), changes[kind]) == 0)
                listing->bytes[kind] += member_number(extent, "length");
        }
    }
}

static uint64_t changed_bytes(const struct diff_listing *listing)
{
    uint64_t total = 0;
    for (size_t kind = 0; kind < UNREADABLE; kind++)
        total += listing->bytes[kind];
    return total;
}

static void print_json_totals(const struct diff_listing *listing)
{
    if (!listing->summary_only)
        printf("\n  ],\n");
    printf("  \"extent_count\": %" PRIu64 ",\n", listing->extents);
    for (size_t kind = 0; kind < CHANGE_KINDS; kind++)
        printf("  \"%s_bytes\": %" PRIu64 ",\n", changes[kind], listing->bytes[kind]);
    printf("  \"changed_bytes\": %" PRIu64 "\n}\n", changed_bytes(listing));
}

static void print_totals(const struct diff_listing *listing)
{
    if (listing->extents == 0) {
        printf("No differences.\n");
        return;
    }
    printf("%s changed in %" PRIu64 " extent%s", format_size(changed_bytes(listing)).text,
           listing->extents, listing->extents == 1 ? "" : "s");
    const char *separator = ":";
    for (size_t kind = 0; kind < CHANGE_KINDS; kind++) {
        if (listing->bytes[kind] == 0)
            continue;
        printf("%s %s %s", separator, format_size(listing->bytes[kind]).text, changes[kind]);
        separator = ",";
    }
    printf(".\n");
}

static int list_pages(struct invocation *invocation, struct diff_listing *listing)
{
    const char *new = invocation->operands[2] ? invocation->operands[2] : "@";
    uint64_t offset = 0;
    do {
        json_t *arguments = json_pack("{s:s, s:s, s:I}", "old", invocation->operands[1], "new", new,
                                      "offset", (json_int_t)offset);
        if (!arguments)
            return fail_usage(invocation, "names must be UTF-8");
        json_t *page;
        int status = session_call(invocation, "diff", arguments, &page);
        if (status != EXIT_DONE)
            return status;
        if (listing->json && offset == 0)
            printf("%s", listing->summary_only ? "{\n" : "{\n  \"extents\": [");
        take_page(listing, page);
        offset = member_number(page, "next_offset");
        json_decref(page);
    } while (offset > 0 && !ferror(stdout));
    return EXIT_DONE;
}

static int run(struct invocation *invocation)
{
    struct diff_listing listing = {invocation->json, option_given(invocation, "summary"), 0, {0}};
    int status = list_pages(invocation, &listing);
    if (status != EXIT_DONE)
        return status;
    if (listing.json)
        print_json_totals(&listing);
    else
        print_totals(&listing);
    if (listing.bytes[UNREADABLE] == 0)
        return EXIT_DONE;
    notice("part of the map is damaged, so changes there are unknown; run `redoubt scrub`");
    return EXIT_DAMAGE;
}

static const struct command_option options[] = {
    {"summary", OPTION_FLAG, NULL, "print only the totals"},
    {0},
};

static const struct command diff_command = {
    .name = "diff",
    .operands = "VOL OLD [NEW]",
    .group = GROUP_HISTORY,
    .summary = "list the extents that differ between two versions",
    .details =
        "OLD and NEW are each a snapshot, +NAME for a clone, or @ for the volume as it is "
        "now, which is also what NEW defaults to. Offsets and lengths are bytes. It needs no "
        "key, and takes time in proportion to the change.",
    .example = "redoubt diff office.rdbt monday tuesday\n"
               "redoubt diff office.rdbt monday --summary",
    .takes = TAKES_JSON | TAKES_KEY,
    .options = {options},
    .run = run,
};
COMMAND(diff_command)
