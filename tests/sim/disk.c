/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/disk.h"

#include "common/bytes.h"
#include "store/api/limits.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define ALL_SECTORS 0xffU
#define DISK_PAGES_MAX ((uint64_t)1 << 22) /* the host's limit on a file's size */

/* A page's bytes. Never changed once shared, so disks and the undo log can hold the same one. */
struct sheet {
    unsigned holders;
    uint8_t bytes[PAGE_BYTES];
};

struct page {
    struct sheet *sheet; /* NULL reads as zeros */
    bool held;           /* the host has set room aside for it */
    uint8_t settled;     /* during a power cycle: the sectors whose fate is decided */
};

/* What a page was before an unsynced change. */
struct undo {
    uint64_t index;
    struct page before;
};

struct disk {
    struct io io;
    pthread_mutex_t lock;
    struct page *pages;
    uint64_t page_count, synced_page_count, page_room;
    struct undo *undo;
    size_t undo_count, undo_room;

    uint64_t countdown[DISK_FAULT_KINDS];
    uint64_t host_room;
    bool stopped, sync_failed;
    struct disk_counts counts;
    struct disk_observer observer;
};

static void *must(void *memory)
{
    if (!memory) {
        perror("simulated disk");
        abort();
    }
    return memory;
}

static struct sheet *sheet_new(const void *bytes)
{
    void *memory = NULL; /* not from malloc, which a test may have made to fail */
    struct sheet *sheet = must(posix_memalign(&memory, 16, sizeof *sheet) ? NULL : memory);
    sheet->holders = 1;
    if (bytes)
        memcpy(sheet->bytes, bytes, PAGE_BYTES);
    else
        memset(sheet->bytes, 0, PAGE_BYTES);
    return sheet;
}

static void sheet_drop(struct sheet *sheet)
{
    if (sheet && --sheet->holders == 0)
        free(sheet);
}

static void grow(struct disk *disk, uint64_t page_count)
{
    if (page_count > disk->page_room) {
        uint64_t room = max_u64(page_count, 2 * disk->page_room);
        disk->pages = must(realloc(disk->pages, room * sizeof *disk->pages));
        memset(disk->pages + disk->page_room, 0, (room - disk->page_room) * sizeof *disk->pages);
        disk->page_room = room;
    }
    disk->page_count = max_u64(disk->page_count, page_count);
}

static void set_held(struct disk *disk, struct page *page, bool held)
{
    disk->counts.pages_held += (uint64_t)held - (uint64_t)page->held;
    page->held = held;
}

static void change_page(struct disk *disk, uint64_t index, struct sheet *sheet, bool held)
{
    if (disk->undo_count == disk->undo_room) {
        disk->undo_room = 2 * disk->undo_room + 64;
        disk->undo = must(realloc(disk->undo, disk->undo_room * sizeof *disk->undo));
    }
    struct page *page = &disk->pages[index];
    disk->undo[disk->undo_count++] = (struct undo){index, *page};
    page->sheet = sheet;
    set_held(disk, page, held);

    struct dice mixer = {disk->counts.fingerprint + 4 * index + (sheet ? 2 : 0) + held};
    disk->counts.fingerprint = dice_roll(&mixer);
}

static void make_durable(struct disk *disk)
{
    for (size_t i = 0; i < disk->undo_count; i++)
        sheet_drop(disk->undo[i].before.sheet);
    disk->undo_count = 0;
    disk->synced_page_count = disk->page_count;
}

static bool strikes(struct disk *disk, enum disk_fault fault)
{
    if (disk->countdown[fault] == 0 || --disk->countdown[fault] > 0)
        return false;
    disk->counts.faults++;
    disk->stopped |= fault == DISK_CUT || fault == DISK_CUT_AT_SYNC;
    return true;
}

static struct disk *enter(struct io *io)
{
    struct disk *disk = (struct disk *)io;
    if (disk->observer.pause)
        disk->observer.pause(disk->observer.context);
    pthread_mutex_lock(&disk->lock);
    return disk;
}

static int leave(struct disk *disk, int result)
{
    pthread_mutex_unlock(&disk->lock);
    if (disk->observer.pause)
        disk->observer.pause(disk->observer.context);
    return result;
}

/* O_DIRECT would refuse such a request, so it is a bug whatever the caller does next. */
static void require_alignment(const struct io_run *run)
{
    if ((run->offset | run->length | (uintptr_t)run->buffer) % IO_ALIGNMENT != 0) {
        (void)fputs("simulated disk: unaligned request\n", stderr);
        abort();
    }
}

static bool within(uint64_t offset, uint64_t length, uint64_t page_count)
{
    return offset <= page_count * PAGE_BYTES && length <= page_count * PAGE_BYTES - offset;
}

static int read_run(struct disk *disk, const struct io_run *run)
{
    require_alignment(run);
    if (!within(run->offset, run->length, disk->page_count))
        return -EIO;
    for (size_t done = 0; done < run->length; done += PAGE_BYTES) {
        const struct sheet *sheet = disk->pages[(run->offset + done) / PAGE_BYTES].sheet;
        if (sheet)
            memcpy((uint8_t *)run->buffer + done, sheet->bytes, PAGE_BYTES);
        else
            memset((uint8_t *)run->buffer + done, 0, PAGE_BYTES);
        disk->counts.pages_read++;
    }
    return 0;
}

static int disk_read(struct io *io, const struct io_run *runs, size_t count)
{
    struct disk *disk = enter(io);
    int result = disk->stopped || strikes(disk, DISK_FAIL_READ) ? -EIO : 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = read_run(disk, &runs[i]);
    return leave(disk, result);
}

static uint64_t page_limit(const struct disk *disk)
{
    return disk->io.fixed_size ? disk->page_count : DISK_PAGES_MAX;
}

static int take_room(struct disk *disk, uint64_t index)
{
    bool held = index < disk->page_count && disk->pages[index].held;
    if (!held && disk->counts.pages_held >= disk->host_room)
        return -ENOSPC;
    grow(disk, index + 1);
    return 0;
}

static int write_run(struct disk *disk, const struct io_run *run, bool failing)
{
    require_alignment(run);
    if (!within(run->offset, run->length, page_limit(disk)))
        return -ENOSPC;
    for (size_t done = 0; done < run->length; done += PAGE_BYTES) {
        uint64_t index = (run->offset + done) / PAGE_BYTES;
        int result = take_room(disk, index);
        if (result < 0)
            return result;
        if (failing && disk->counts.fingerprint % 3 == 0)
            break;
        change_page(disk, index, sheet_new((uint8_t *)run->buffer + done), true);
        disk->counts.pages_written++;
    }
    return 0;
}

static int disk_write(struct io *io, const struct io_run *runs, size_t count)
{
    struct disk *disk = enter(io);
    if (disk->stopped)
        return leave(disk, -EIO);
    if (strikes(disk, DISK_REFUSE_WRITE))
        return leave(disk, -ENOSPC);
    bool failing = strikes(disk, DISK_FAIL_WRITE);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        result = write_run(disk, &runs[i], failing);
    return leave(disk, strikes(disk, DISK_CUT) || failing ? -EIO : result);
}

static int disk_sync(struct io *io)
{
    struct disk *disk = enter(io);
    if (disk->stopped || strikes(disk, DISK_CUT) || strikes(disk, DISK_CUT_AT_SYNC))
        return leave(disk, -EIO);
    disk->sync_failed |= strikes(disk, DISK_FAIL_SYNC);
    if (disk->sync_failed)
        return leave(disk, -EIO);
    make_durable(disk);
    disk->counts.syncs++;
    return leave(disk, 0);
}

/* Like ext4, it keeps what it got before the room ran out. Like XFS, it fails at once if full. */
static int allocate_pages(struct disk *disk, uint64_t offset, uint64_t length)
{
    if (disk->stopped || strikes(disk, DISK_CUT))
        return -EIO;
    if (!within(offset, length, page_limit(disk)) || strikes(disk, DISK_FAIL_ALLOCATE) ||
        disk->counts.pages_held >= disk->host_room)
        return -ENOSPC;
    for (uint64_t index = offset / PAGE_BYTES; index * PAGE_BYTES < offset + length; index++) {
        int result = take_room(disk, index);
        if (result < 0)
            return result;
        if (!disk->pages[index].held)
            change_page(disk, index, NULL, true);
    }
    return 0;
}

static int disk_allocate(struct io *io, uint64_t offset, uint64_t length)
{
    struct disk *disk = enter(io);
    return leave(disk, allocate_pages(disk, offset, length));
}

static int disk_punch(struct io *io, uint64_t offset, uint64_t length)
{
    struct disk *disk = enter(io);
    if (disk->stopped)
        return leave(disk, -EIO);
    require_alignment(&(struct io_run){offset, length, NULL});
    uint64_t end = min_u64((offset + length) / PAGE_BYTES, disk->page_count);
    for (uint64_t index = offset / PAGE_BYTES; index < end; index++) {
        if (!disk->pages[index].held)
            continue;
        change_page(disk, index, NULL, disk->io.fixed_size);
        disk->counts.pages_punched++;
    }
    return leave(disk, strikes(disk, DISK_CUT) ? -EIO : 0);
}

static int disk_size(struct io *io, uint64_t *bytes)
{
    *bytes = disk_pages((struct disk *)io) * PAGE_BYTES;
    return 0;
}

static uint64_t disk_room(struct io *io)
{
    struct disk *disk = (struct disk *)io;
    pthread_mutex_lock(&disk->lock);
    const uint64_t pages = excess(disk->host_room, disk->counts.pages_held);
    pthread_mutex_unlock(&disk->lock);
    return min_u64(pages, UINT64_MAX / PAGE_BYTES) * PAGE_BYTES;
}

/* The disk outlives those who open and close it. */
static void disk_close(struct io *io)
{
    (void)io;
}

static const struct io_ops disk_ops = {
    .read = disk_read,
    .write = disk_write,
    .sync = disk_sync,
    .allocate = disk_allocate,
    .punch = disk_punch,
    .size = disk_size,
    .room = disk_room,
    .close = disk_close,
};

struct disk *disk_new(uint64_t device_bytes)
{
    struct disk *disk = must(calloc(1, sizeof *disk));
    disk->io = (struct io){.ops = &disk_ops, .fixed_size = device_bytes > 0};
    pthread_mutex_init(&disk->lock, NULL);
    disk->host_room = DISK_ROOM_UNLIMITED;
    grow(disk, device_bytes / PAGE_BYTES);
    for (uint64_t index = 0; index < disk->page_count; index++)
        set_held(disk, &disk->pages[index], true);
    make_durable(disk);
    return disk;
}

struct disk *disk_copy(struct disk *disk)
{
    struct disk *copy = disk_new(0);
    pthread_mutex_lock(&disk->lock);
    copy->io.fixed_size = disk->io.fixed_size;
    copy->counts.pages_held = disk->counts.pages_held;
    grow(copy, disk->page_count);
    for (uint64_t index = 0; index < disk->page_count; index++) {
        copy->pages[index] = disk->pages[index];
        if (copy->pages[index].sheet)
            copy->pages[index].sheet->holders++;
    }
    pthread_mutex_unlock(&disk->lock);
    make_durable(copy);
    return copy;
}

void disk_free(struct disk *disk)
{
    if (!disk)
        return;
    make_durable(disk);
    for (uint64_t index = 0; index < disk->page_count; index++)
        sheet_drop(disk->pages[index].sheet);
    pthread_mutex_destroy(&disk->lock);
    free(disk->pages);
    free(disk->undo);
    free(disk);
}

struct io *disk_io(struct disk *disk)
{
    return &disk->io;
}

struct disk_counts disk_counts(struct disk *disk)
{
    pthread_mutex_lock(&disk->lock);
    struct disk_counts counts = disk->counts;
    pthread_mutex_unlock(&disk->lock);
    return counts;
}

void disk_observe(struct disk *disk, struct disk_observer observer)
{
    disk->observer = observer;
}

void disk_arm(struct disk *disk, enum disk_fault fault, uint64_t nth)
{
    pthread_mutex_lock(&disk->lock);
    disk->countdown[fault] = nth;
    pthread_mutex_unlock(&disk->lock);
}

void disk_disarm(struct disk *disk)
{
    for (int fault = 0; fault < DISK_FAULT_KINDS; fault++)
        disk_arm(disk, fault, 0);
}

void disk_set_room(struct disk *disk, uint64_t pages)
{
    pthread_mutex_lock(&disk->lock);
    disk->host_room = pages;
    pthread_mutex_unlock(&disk->lock);
}

static void set_flag(struct disk *disk, bool *flag, bool value)
{
    pthread_mutex_lock(&disk->lock);
    *flag = value;
    pthread_mutex_unlock(&disk->lock);
}

static bool get_flag(struct disk *disk, const bool *flag)
{
    pthread_mutex_lock(&disk->lock);
    bool value = *flag;
    pthread_mutex_unlock(&disk->lock);
    return value;
}

void disk_stop(struct disk *disk)
{
    set_flag(disk, &disk->stopped, true);
}

bool disk_stopped(struct disk *disk)
{
    return get_flag(disk, &disk->stopped);
}

bool disk_sync_failed(struct disk *disk)
{
    return get_flag(disk, &disk->sync_failed);
}

void disk_resume(struct disk *disk)
{
    disk_disarm(disk);
    set_flag(disk, &disk->stopped, false);
}

/* Takes the given sectors of a page back to what they were before one change. */
static void revert(struct disk *disk, const struct undo *undo, unsigned sectors)
{
    struct page *page = &disk->pages[undo->index];
    struct sheet *before = undo->before.sheet;
    struct sheet *mixed = before;
    if (sectors == ALL_SECTORS) {
        set_held(disk, page, undo->before.held);
        if (before)
            before->holders++;
    } else {
        set_held(disk, page, page->held || undo->before.held);
        mixed = page->sheet || before ? sheet_new(page->sheet ? page->sheet->bytes : NULL) : NULL;
        for (size_t at = 0; mixed && at < PAGE_BYTES; at += SECTOR_BYTES, sectors >>= 1) {
            if ((sectors & 1) && before)
                memcpy(mixed->bytes + at, before->bytes + at, SECTOR_BYTES);
            else if (sectors & 1)
                memset(mixed->bytes + at, 0, SECTOR_BYTES);
        }
    }
    sheet_drop(page->sheet);
    page->sheet = mixed;
}

static void shrink(struct disk *disk, uint64_t page_count)
{
    while (disk->page_count > page_count) {
        struct page *page = &disk->pages[--disk->page_count];
        sheet_drop(page->sheet);
        page->sheet = NULL;
        set_held(disk, page, false);
    }
}

/* Losing one sector and losing nearly everything find different bugs, so cuts differ in kind. */
struct havoc {
    unsigned loss_percent; /* of changes */
    unsigned tear_percent; /* of those */
    size_t victim;         /* a change that is lost whatever the odds */
};

static struct havoc plan_havoc(struct dice *dice, size_t changes)
{
    static const unsigned loss_percents[] = {0, 0, 0, 10, 30, 50, 90, 100, 100};
    static const unsigned tear_percents[] = {0, 50, 100};
    const size_t victims[] = {SIZE_MAX, changes - 1, dice_below(dice, changes)};
    struct havoc havoc = {.loss_percent = DICE_PICK(dice, loss_percents)};
    havoc.tear_percent = DICE_PICK(dice, tear_percents);
    havoc.victim = DICE_PICK(dice, victims);
    return havoc;
}

void disk_power_cycle(struct disk *disk, struct dice *dice)
{
    pthread_mutex_lock(&disk->lock);
    const struct havoc havoc = plan_havoc(dice, disk->undo_count);
    for (size_t i = disk->undo_count; i-- > 0;) {
        struct page *page = &disk->pages[disk->undo[i].index];
        unsigned lost = 0;
        if (i == havoc.victim || dice_below(dice, 100) < havoc.loss_percent)
            lost = dice_below(dice, 100) < havoc.tear_percent ? dice_roll(dice) : ALL_SECTORS;
        lost &= ALL_SECTORS & ~(unsigned)page->settled;
        if (lost)
            revert(disk, &disk->undo[i], lost);
        page->settled = (uint8_t)~lost;
    }
    for (size_t i = 0; i < disk->undo_count; i++)
        disk->pages[disk->undo[i].index].settled = 0;
    if (dice_below(dice, 100) < havoc.loss_percent)
        shrink(disk, dice_between(dice, disk->synced_page_count, disk->page_count));
    make_durable(disk);
    disk->sync_failed = false;
    pthread_mutex_unlock(&disk->lock);
    disk_resume(disk);
}

uint64_t disk_pages(struct disk *disk)
{
    pthread_mutex_lock(&disk->lock);
    uint64_t page_count = disk->page_count;
    pthread_mutex_unlock(&disk->lock);
    return page_count;
}

const uint8_t *disk_peek(struct disk *disk, uint64_t page)
{
    pthread_mutex_lock(&disk->lock);
    const struct sheet *sheet = page < disk->page_count ? disk->pages[page].sheet : NULL;
    pthread_mutex_unlock(&disk->lock);
    return sheet ? sheet->bytes : NULL;
}

void disk_poke(struct disk *disk, uint64_t page, const void *bytes)
{
    struct sheet *sheet = sheet_new(bytes);
    pthread_mutex_lock(&disk->lock);
    grow(disk, page + 1);
    sheet_drop(disk->pages[page].sheet);
    disk->pages[page].sheet = sheet;
    set_held(disk, &disk->pages[page], true);
    pthread_mutex_unlock(&disk->lock);
}

void disk_wipe(struct disk *disk, uint64_t first, uint64_t end)
{
    static const uint8_t zeros[PAGE_BYTES];
    for (uint64_t page = first; page < min_u64(end, disk_pages(disk)); page++)
        if (disk_peek(disk, page))
            disk_poke(disk, page, zeros);
}
