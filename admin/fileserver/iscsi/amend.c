/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/amend.h"

#include "common/bytes.h"

#include <glib.h>
#include <scsi/scsi.h>
#include <string.h>
#include <unistd.h>

#define OPEN_ERRANDS_MAX 4096
#define CDB_BYTES 16
#define PAGE_BYTES_MAX 80

enum later_opcode {
    UNMAP = 0x42,
    VARIABLE_LENGTH = 0x7f,
    COMPARE_AND_WRITE = 0x89,
    WRITE_16 = 0x8a,
    WRITE_VERIFY_16 = 0x8e,
    VERIFY_16 = 0x8f,
    WRITE_SAME_16 = 0x93,
    SERVICE_ACTION_IN = 0x9e,
    REPORT_LUNS = 0xa0,
    MAINTENANCE_IN = 0xa3,
    NO_SUCH_OPCODE = 0xff,
};

/* In a command's second byte. */
#define WANTS_PAGE 0x01
#define FORCES_UNIT_ACCESS 0x08
#define MAY_UNMAP 0x08
#define COMPARES_BYTES 0x06
#define CHECKS_PROTECTION 0xe0
#define ACTION_MASK 0x1f
#define ACTION_REPORT_OPCODES 0x0c
#define ACTION_READ_CAPACITY 0x10

/* Among a header's flags. */
#define COMMAND_WRITES 0x20
#define UNDERFLOW 0x02
#define OVERFLOW 0x04

#define STATUS_GOOD 0
#define STATUS_CHECK_CONDITION 2

/* The key, the code and its qualifier. */
enum scsi_sense {
    SENSE_WRITE_ERROR = 0x030c00,
    SENSE_INVALID_OPCODE = 0x052000,
    SENSE_INVALID_FIELD = 0x052400,
    SENSE_CAPACITY_CHANGED = 0x062a09,
};

/* What is left to do when a command's answer comes. */
enum errand_kind {
    ERRAND_NONE,
    ERRAND_REFUSE,
    ERRAND_REFUSE_FIELD,
    ERRAND_TELL_GROWTH,
    ERRAND_FLUSH,
    ERRAND_SERIAL_PAGE,
    ERRAND_IDENTITY_PAGE,
    ERRAND_LIMITS_PAGE,
    ERRAND_CAPACITY,
};

struct pending_command {
    enum errand_kind kind;
    uint32_t expected, allocated; /* bytes, by the header and by an INQUIRY itself */
};

struct amender {
    const struct target *target;
    bool is_lio;
    struct endpoint reached_at;
    _Atomic uint64_t known_size;
    GMutex lock;
    GHashTable *errands; /* by task tag */
};

struct amender *amender_new(const struct target *target, const struct endpoint *reached_at,
                            uint64_t known_size)
{
    struct amender *amender = g_new0(struct amender, 1);
    amender->target = target;
    amender->is_lio = target->driver == &lio_driver;
    amender->reached_at = *reached_at;
    amender->known_size = known_size;
    amender->errands = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return amender;
}

void amender_free(struct amender *amender)
{
    g_hash_table_destroy(amender->errands);
    g_free(amender);
}

static void *task_of(const struct pdu *pdu)
{
    return GUINT_TO_POINTER(get_be(pdu->header + PDU_TASK, 4)); // NOLINT(performance-no-int-to-ptr)
}

/*
 * tgt keeps the length of UNMAP and WRITE SAME in 32 bits, so for 4 GiB or more it does part of the
 * work and reports success. Its COMPARE AND WRITE is not atomic. No setting takes them off its list
 * of commands, so that is withheld too.
 */
static enum errand_kind errand_for_tgt(const uint8_t *cdb)
{
    const bool lists = cdb[0] == MAINTENANCE_IN && (cdb[1] & ACTION_MASK) == ACTION_REPORT_OPCODES;
    return lists || cdb[0] == UNMAP || cdb[0] == WRITE_SAME || cdb[0] == WRITE_SAME_16 ||
                   cdb[0] == COMPARE_AND_WRITE
               ? ERRAND_REFUSE
               : ERRAND_NONE;
}

/*
 * LIO unmaps whatever the pattern is. To write one other than zeros, it first takes kernel memory
 * for every sector, a thirtieth of the length. It says that it takes no length of 0, for the
 * rest of the disk, and would count that in 32 bits.
 */
static enum errand_kind check_write_same(struct pdu *command)
{
    uint8_t *cdb = command->header + PDU_CDB;
    const uint64_t sectors = cdb[0] == WRITE_SAME_16 ? get_be(cdb + 10, 4) : get_be(cdb + 7, 2);
    const bool has_pattern = command->length == TARGET_SECTOR_BYTES; /* else it comes later */
    const bool zeros = has_pattern && all_zero(command->data, command->length);
    if (!zeros)
        cdb[1] &= ~MAY_UNMAP;
    const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    const bool fits = zeros || sectors <= memory / TARGET_SECTOR_BYTES;
    return fits && sectors ? ERRAND_NONE : ERRAND_REFUSE_FIELD;
}

static enum errand_kind errand_for_lio(struct pdu *command)
{
    const uint8_t *cdb = command->header + PDU_CDB;
    switch (cdb[0]) {
    /* LIO offers FUA, and silently drops it on a device that has none, as a loop device. */
    case WRITE_10:
    case WRITE_12:
    case WRITE_16:
    case COMPARE_AND_WRITE:
        return cdb[1] & FORCES_UNIT_ACCESS ? ERRAND_FLUSH : ERRAND_NONE;
    case WRITE_VERIFY:
    case WRITE_VERIFY_12:
    case WRITE_VERIFY_16:
        return ERRAND_FLUSH;
    case WRITE_SAME:
    case WRITE_SAME_16:
        return check_write_same(command);
    case VARIABLE_LENGTH: /* its only one is a third WRITE SAME, for disks with protection data */
        return ERRAND_REFUSE;
    /* LIO checks the range, and reports success whatever it was asked to compare. */
    case VERIFY:
    case VERIFY_16:
        return cdb[1] & (COMPARES_BYTES | CHECKS_PROTECTION) ? ERRAND_REFUSE_FIELD : ERRAND_NONE;
    /* No settings give LIO both the serial number and the identifiers that tgt has. */
    case INQUIRY:
        if (cdb[1] & WANTS_PAGE && cdb[2] == 0x80)
            return ERRAND_SERIAL_PAGE;
        return cdb[1] & WANTS_PAGE && cdb[2] == 0x83 ? ERRAND_IDENTITY_PAGE : ERRAND_NONE;
    case SERVICE_ACTION_IN:
        return (cdb[1] & ACTION_MASK) == ACTION_READ_CAPACITY ? ERRAND_CAPACITY : ERRAND_NONE;
    default:
        return ERRAND_NONE;
    }
}

static enum errand_kind choose_errand(const struct amender *amender, struct pdu *command)
{
    const uint8_t *cdb = command->header + PDU_CDB;
    /* Neither driver tells of a new size. SCSI exempts these three from such news. */
    if (amender->known_size != amender->target->size && cdb[0] != INQUIRY &&
        cdb[0] != REPORT_LUNS && cdb[0] != REQUEST_SENSE &&
        !(command->header[PDU_FLAGS] & COMMAND_WRITES))
        return ERRAND_TELL_GROWTH;
    if (cdb[0] == INQUIRY && cdb[1] & WANTS_PAGE && cdb[2] == 0xb0)
        return ERRAND_LIMITS_PAGE;
    return amender->is_lio ? errand_for_lio(command) : errand_for_tgt(cdb);
}

static bool refuses(enum errand_kind kind)
{
    return kind == ERRAND_REFUSE || kind == ERRAND_REFUSE_FIELD || kind == ERRAND_TELL_GROWTH;
}

bool amend_request(struct amender *amender, struct pdu *pdu)
{
    if (pdu_opcode(pdu) != PDU_COMMAND)
        return true;
    uint8_t *cdb = pdu->header + PDU_CDB;
    /* The first two bits only say how the number is written. */
    const bool for_disk = (get_be(pdu->header + PDU_LUN, 2) & 0x3fff) == 1;
    const struct pending_command errand = {.kind =
                                               for_disk ? choose_errand(amender, pdu) : ERRAND_NONE,
                                           .expected = get_be(pdu->header + PDU_EXPECTED_LENGTH, 4),
                                           .allocated = get_be(cdb + 3, 2)};
    if (refuses(errand.kind)) {
        memset(cdb, 0, CDB_BYTES);
        cdb[0] = NO_SUCH_OPCODE;
    }
    g_mutex_lock(&amender->lock);
    if (errand.kind)
        g_hash_table_insert(amender->errands, task_of(pdu), g_memdup2(&errand, sizeof errand));
    else
        g_hash_table_remove(amender->errands, task_of(pdu)); /* that of an aborted command */
    const bool bounded = g_hash_table_size(amender->errands) <= OPEN_ERRANDS_MAX;
    g_mutex_unlock(&amender->lock);
    return bounded;
}

/* Byte for byte as tgt makes them, so that an initiator sees one disk whichever driver has it. */
static size_t make_page(const struct target *target, enum errand_kind kind, uint8_t *page)
{
    const char *serial = target->serial_number.text;
    const size_t digits = sizeof target->serial_number.text - 1;
    if (kind == ERRAND_SERIAL_PAGE) {
        put_be(page, 8, 0x0080002420202020); /* 36 characters, with spaces first */
        memcpy(page + 8, serial, digits);
        return 40;
    }
    put_be(page, 4, 0x00830048);
    put_be(page + 4, 4, 0x02010024); /* T10, as text */
    memcpy(page + 8, serial, digits);
    put_be(page + 44, 4, 0x01030008); /* NAA 3 */
    put_be(page + 48, 8, 3ULL << 60 | (uint64_t)tgt_target_number(target) << 32 | 1);
    put_be(page + 56, 4, 0x01030010); /* NAA 6 */
    for (size_t i = 0; i < digits; i++)
        page[60 + i / 2] |= (i ? g_ascii_xdigit_value(serial[i]) : 6) << (i % 2 ? 0 : 4);
    return 76;
}

static void replace_page(const struct target *target, const struct pending_command *errand,
                         struct pdu *pdu, bool ends_well)
{
    uint8_t page[PAGE_BYTES_MAX] = {0};
    const size_t length = min_u64(make_page(target, errand->kind, page),
                                  min_u64(errand->allocated, errand->expected));
    if (pdu_opcode(pdu) == PDU_DATA_IN)
        pdu_set_data(pdu, page, get_be(pdu->header + PDU_DATA_OFFSET, 4) ? 0 : length);
    if (!ends_well)
        return;
    pdu->header[PDU_FLAGS] &= ~(UNDERFLOW | OVERFLOW);
    pdu->header[PDU_FLAGS] |= length < errand->expected ? UNDERFLOW : 0;
    put_be(pdu->header + PDU_RESIDUAL, 4, errand->expected - length);
}

static void set_byte(struct pdu *pdu, size_t at, uint8_t value)
{
    if (pdu_opcode(pdu) == PDU_DATA_IN && !get_be(pdu->header + PDU_DATA_OFFSET, 4) &&
        at < pdu->length)
        pdu->data[at] = value;
}

static void set_sense(struct pdu *response, enum scsi_sense sense)
{
    /* Its length, and then the fixed format. */
    uint8_t data[20] = {0, 18, 0x70, [4] = sense >> 16, [9] = 10};
    put_be(data + 14, 2, sense);
    response->header[PDU_SCSI_STATUS] = STATUS_CHECK_CONDITION;
    pdu_set_data(response, data, sizeof data);
}

/* The driver may have had news of its own instead, which must get through. */
static bool was_refused(const struct pdu *pdu)
{
    if (pdu_opcode(pdu) != PDU_RESPONSE || pdu->length < 5)
        return false;
    const bool by_descriptor = (pdu->data[2] & 0x7e) == 0x72;
    return (pdu->data[by_descriptor ? 3 : 4] & 0x0f) == ILLEGAL_REQUEST;
}

static void run_errand(struct amender *amender, const struct pending_command *errand,
                       struct pdu *pdu, bool ends_well)
{
    const struct target *target = amender->target;
    switch (errand->kind) {
    case ERRAND_REFUSE:
    case ERRAND_REFUSE_FIELD:
        if (was_refused(pdu))
            set_sense(pdu,
                      errand->kind == ERRAND_REFUSE ? SENSE_INVALID_OPCODE : SENSE_INVALID_FIELD);
        break;
    case ERRAND_TELL_GROWTH:
        if (was_refused(pdu)) {
            amender->known_size = target->size;
            set_sense(pdu, SENSE_CAPACITY_CHANGED);
        }
        break;
    case ERRAND_SERIAL_PAGE:
    case ERRAND_IDENTITY_PAGE:
        replace_page(target, errand, pdu, ends_well);
        break;
    case ERRAND_LIMITS_PAGE:
        set_byte(pdu, 7, 8); /* sectors that are best written together */
        if (!amender->is_lio)
            set_byte(pdu, 5, 0); /* the longest COMPARE AND WRITE */
        break;
    case ERRAND_CAPACITY:
        set_byte(pdu, 13, 3); /* 2^3 sectors to a physical one, which a loop device cannot say */
        break;
    case ERRAND_FLUSH:
    case ERRAND_NONE:
        break;
    }
}

/* LIO would list every target of this host, and both drivers an address of the private network. */
static void list_only_us(const struct amender *amender, struct pdu *pdu)
{
    AUTO_FREE char *keys = text_format("TargetName=%s\nTargetAddress=%s,1\n", amender->target->iqn,
                                       endpoint_format(&amender->reached_at).text);
    const size_t length = strlen(keys);
    pdu_set_data(pdu, g_strdelimit(keys, "\n", '\0'), length);
    pdu->header[PDU_FLAGS] = PDU_FINAL;
    put_be(pdu->header + PDU_TRANSFER_TAG, 4, UINT32_MAX);
}

bool amend_answer(struct amender *amender, struct pdu *pdu)
{
    const enum pdu_opcode opcode = pdu_opcode(pdu);
    if (opcode == PDU_TEXT_RESPONSE && pdu_value(pdu, "TargetName"))
        list_only_us(amender, pdu);
    if (opcode != PDU_RESPONSE && opcode != PDU_DATA_IN)
        return false;
    const bool ends = opcode == PDU_RESPONSE || pdu->header[PDU_FLAGS] & PDU_HAS_STATUS;
    g_mutex_lock(&amender->lock);
    const struct pending_command *found = g_hash_table_lookup(amender->errands, task_of(pdu));
    const struct pending_command errand = found ? *found : (struct pending_command){0};
    if (ends)
        g_hash_table_remove(amender->errands, task_of(pdu));
    g_mutex_unlock(&amender->lock);
    const bool ends_well = ends && pdu->header[PDU_SCSI_STATUS] == STATUS_GOOD;
    run_errand(amender, &errand, pdu, ends_well);
    return ends_well && errand.kind == ERRAND_FLUSH;
}

void amend_after_failed_flush(struct pdu *response)
{
    set_sense(response, SENSE_WRITE_ERROR);
}
