/* SPDX-License-Identifier: BSD-3-Clause */
/* A scrub's report in words. */
#include "admin/cli/output.h"
#include "admin/commands/cmd_scrub.h"
#include "common/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool is_kind(const json_t *object, const char *kind)
{
    return strcmp(member_text(object, "kind"), kind) == 0;
}

static void print_version(const json_t *version)
{
    if (is_kind(version, "volume"))
        printf("the volume itself");
    else
        printf("%s %s", member_text(version, "kind"), member_text(version, "name"));
}

static void print_versions(const json_t *versions, uint64_t count)
{
    for (size_t i = 0; i < json_array_size(versions); i++) {
        printf("%s", i ? ", " : "");
        print_version(json_array_get(versions, i));
    }
    if (count > json_array_size(versions))
        printf(" and %" PRIu64 " more", count - json_array_size(versions));
    printf("\n");
}

static void print_range(const json_t *range)
{
    const char *state = member_flag(range, "repaired") ? "repaired" : "one copy damaged";
    printf("%s: %s", member_flag(range, "lost") ? "LOST" : state, member_text(range, "kind"));
    if (is_kind(range, "data") || is_kind(range, "map"))
        printf(" for %s at offset %" PRIu64, format_size(member_number(range, "length")).text,
               member_number(range, "offset"));
    if (!is_kind(range, "record"))
        printf(" (byte %" PRIu64 " of the backing store)", member_number(range, "backing_offset"));
    printf("\n");

    const json_t *versions = json_object_get(range, "versions");
    if (json_array_size(versions) > 0) {
        printf("    in ");
        print_versions(versions, member_number(range, "version_count"));
    }
}

static void print_bitmap(const json_t *bitmap)
{
    const bool repaired = member_flag(bitmap, "repaired");
    const uint64_t leaked = member_number(bitmap, "leaked_bytes");
    const uint64_t unmarked = member_number(bitmap, "unmarked_bytes");
    const uint64_t doubled = member_number(bitmap, "doubled_bytes");
    if (!member_flag(bitmap, "complete"))
        printf("Leaked space cannot be counted while part of the map is lost.\n");
    else if (leaked > 0)
        printf("%s of leaked space %s.\n", format_size(leaked).text,
               repaired ? "was reclaimed" : "can be reclaimed by a repairing scrub with the key");
    if (unmarked > 0)
        printf("%s in use was marked free; %s.\n", format_size(unmarked).text,
               repaired ? "that is corrected" : "scrub with the key before writing any more");
    if (doubled > 0)
        printf("%s is referred to twice; copy the data to a new volume.\n",
               format_size(doubled).text);
}

static void print_losses(const json_t *report)
{
    const json_t *versions = json_object_get(report, "damaged_versions");
    if (json_array_size(versions) == 0)
        return;
    printf("Versions that have lost data: ");
    print_versions(versions, member_number(report, "damaged_version_count"));
    printf("Lost ranges fail to read. Fetch them with --repair-from REPLICA, restore the files "
           "from a version not named here, or write them again. Where the map is lost, only a "
           "write or trim of a whole, aligned 256 KiB succeeds.\n");
}

static void print_verdict(const json_t *report)
{
    printf("%s %s, %s.\n", member_flag(report, "resumed") ? "Resumed, and read" : "Read",
           format_size(member_number(report, "bytes_read")).text,
           member_flag(report, "tags_checked")
               ? "checking checksums, hashes and tags"
               : "checking checksums and hashes; deliberate edits show only with the key");
    if (member_flag(report, "clean")) {
        printf("No damage found.\n");
        return;
    }
    printf("Damage found: %" PRIu64 " blocks lost, %" PRIu64 " repaired",
           member_number(report, "lost"), member_number(report, "repaired"));
    if (member_number(report, "fetched") > 0)
        printf(", %" PRIu64 " fetched from the replica", member_number(report, "fetched"));
    if (member_number(report, "unrepaired") > 0)
        printf(", %" PRIu64 " left with one good copy", member_number(report, "unrepaired"));
    printf("%s. Check the health of the disk.\n",
           member_flag(report, "journal_discarded") ? ", journal discarded" : "");
}

void scrub_print_report(const json_t *report)
{
    const json_t *damage = json_object_get(report, "damage");
    for (size_t i = 0; i < json_array_size(damage); i++)
        print_range(json_array_get(damage, i));
    const uint64_t ranges = member_number(report, "damage_count");
    if (ranges > json_array_size(damage))
        printf("%" PRIu64 " more damaged ranges are not listed.\n",
               ranges - json_array_size(damage));
    print_losses(report);
    print_bitmap(json_object_get(report, "bitmap"));
    print_verdict(report);
}
