/* SPDX-License-Identifier: BSD-3-Clause */
/* The days that are left, for the ways in which volumes really grow. */
#include "tests/lib/tap.h"
#include "volume/growth.h"

#define GIB ((uint64_t)1 << 30)

struct office {
    uint64_t size, capacity; /* in GiB, as all here */
    uint64_t data, history;
    uint64_t day;
    struct growth growth;
};

/* Lets a day pass, and returns the forecast at its end. */
static uint64_t work(struct office *office, int64_t added, int64_t replaced)
{
    office->data += (uint64_t)added;
    office->history += (uint64_t)replaced;
    const uint64_t used = office->data + office->history;
    growth_add(&office->growth, (struct growth_sample){(20000 + office->day++) * DAY_MS, used * GIB,
                                                       office->data * GIB});
    return growth_days_left(&office->growth, (office->capacity - used) * GIB,
                            (office->size - office->data) * GIB);
}

static uint64_t least_over(struct office *office, unsigned days, int64_t added, int64_t replaced)
{
    uint64_t least = DAYS_LEFT_MAX;
    while (days--) {
        const uint64_t left = work(office, added, replaced);
        least = left < least ? left : least;
    }
    return least;
}

static struct office new_office(uint64_t size, uint64_t capacity)
{
    struct office office = {.size = size, .capacity = capacity};
    work(&office, 0, 0);
    return office;
}

static void test_first_fill(void)
{
    struct office office = new_office(1000, 3000);
    tap_is(least_over(&office, 9, 100, 0), DAYS_LEFT_MAX, "a long first fill stops at the size");

    office = new_office(9000, 2000);
    tap_is(least_over(&office, 3, 500, 0), DAYS_LEFT_MAX, "a short one is no trend, even if thin");
    tap_ok(least_over(&office, 20, 1, 1) > 200, "nor is it in the weeks after");
}

static void test_trends(void)
{
    struct office office = new_office(100, 300);
    work(&office, 80, 0);
    tap_is(least_over(&office, 2, 0, 10), 20, "history that grows shows by the third day");
    tap_is(least_over(&office, 18, 0, 10), 2, "and is counted down");

    office = new_office(9000, 300);
    tap_is(least_over(&office, 10, 10, 0), 20, "new files fill a volume larger than its capacity");

    office = new_office(100, 300);
    uint64_t left = 0;
    for (unsigned day = 0; day < 21; day++)
        left = work(&office, 0, day % 7 < 5 ? 7 : 0);
    tap_ok(left >= 34 && left <= 44, "weekends count: 39 days are forecast as %u", (unsigned)left);
}

static void test_no_trends(void)
{
    struct office office = new_office(100, 300);
    work(&office, 100, 0);
    work(&office, 0, 100);
    tap_is(least_over(&office, 20, 0, 0), DAYS_LEFT_MAX, "one reorganisation is no trend");
    tap_is(least_over(&office, 10, -9, 9), DAYS_LEFT_MAX, "nor are deletions, which take no room");

    office = new_office(100, 300);
    least_over(&office, 25, 0, 10);
    least_over(&office, GROWTH_SAMPLES, 0, 0);
    tap_is(work(&office, 0, 0), DAYS_LEFT_MAX, "once pruning keeps pace, the forecast ends");
}

static void test_wrong_date(void)
{
    struct office office = new_office(100, 300);
    office.day += 9000;
    work(&office, 0, 10);
    office.day -= 9000;
    tap_is(least_over(&office, 3, 0, 10), 26, "it recovers from a date that was far ahead");
}

int main(void)
{
    test_first_fill();
    test_trends();
    test_no_trends();
    test_wrong_date();
    return tap_done();
}
