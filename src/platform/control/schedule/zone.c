#include "platform/control/schedule/zone.h"

#include <ctype.h>
#include <time.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#define USUAL_FOLDER "/usr/share/zoneinfo"
#define MAX_FILE_BYTES (256 * KIB)
#define MAX_OFFSET (26 * 3600)
#define TYPE_BYTES 6

struct change {
    int64_t time;
    int offset; /* from then on */
};

/* When the clocks change each year: on a weekday of a month, or on a day of the year. */
struct yearly_change {
    int form; /* 'M'; 'J', which counts from 1 and skips 29 February; or 0, which counts from 0 */
    int month, week, day;
    int seconds; /* after midnight, by the clocks before the change */
};

struct zone {
    int first_offset;
    bool has_summer; /* then the next four hold after the last of `changes` */
    int winter_offset, summer_offset;
    struct yearly_change to_summer, to_winter;
    size_t count;
    struct change changes[];
};

static bool take_number(struct slice *text, int least, int most, int *number)
{
    size_t digits = 0;
    for (*number = 0; digits < MIN(text->size, 3) && isdigit((unsigned char)text->data[digits]);)
        *number = *number * 10 + (text->data[digits++] - '0');
    *text = slice_from(*text, digits);
    return digits && *number >= least && *number <= most;
}

/* [+-]HOURS[:MINUTES[:SECONDS]] */
static bool take_time(struct slice *text, int most_hours, int *seconds)
{
    bool is_negative = !slice_take_prefix(text, SLICE("+")) && slice_take_prefix(text, SLICE("-"));
    int part;
    if (!take_number(text, 0, most_hours, &part))
        return false;
    *seconds = part * 3600;
    for (int unit = 60; unit && slice_take_prefix(text, SLICE(":")); unit /= 60) {
        if (!take_number(text, 0, 59, &part))
            return false;
        *seconds += part * unit;
    }
    *seconds = is_negative ? -*seconds : *seconds;
    return true;
}

/* POSIX counts westwards. */
static bool take_offset(struct slice *text, int *offset)
{
    bool ok = take_time(text, 24, offset);
    *offset = -*offset;
    return ok;
}

static void skip_abbreviation(struct slice *text)
{
    if (slice_take_prefix(text, SLICE("<")))
        slice_take_until(text, '>');
    while (text->size && isalpha((unsigned char)text->data[0]))
        *text = slice_from(*text, 1);
}

static bool take_yearly_change(struct slice *text, struct yearly_change *c)
{
    if (!slice_take_prefix(text, SLICE(",")))
        return false;
    c->form = slice_take_prefix(text, SLICE("M"))   ? 'M'
              : slice_take_prefix(text, SLICE("J")) ? 'J'
                                                    : 0;
    c->seconds = 2 * 3600;
    bool ok = c->form == 'M'
                  ? take_number(text, 1, 12, &c->month) && slice_take_prefix(text, SLICE(".")) &&
                        take_number(text, 1, 5, &c->week) && slice_take_prefix(text, SLICE(".")) &&
                        take_number(text, 0, 6, &c->day)
                  : take_number(text, c->form == 'J', 365, &c->day);
    return ok && (!slice_take_prefix(text, SLICE("/")) || take_time(text, 167, &c->seconds));
}

/* Such as CET-1CEST,M3.5.0,M10.5.0/3. Without a summer it only repeats the last change. */
static bool read_rule(struct slice text, struct zone *zone)
{
    if (text.size == 0)
        return true;
    skip_abbreviation(&text);
    if (!take_offset(&text, &zone->winter_offset))
        return false;
    zone->has_summer = text.size > 0;
    if (!zone->has_summer)
        return true;
    skip_abbreviation(&text);
    zone->summer_offset = zone->winter_offset + 3600;
    return (slice_starts_with(text, SLICE(",")) || take_offset(&text, &zone->summer_offset)) &&
           take_yearly_change(&text, &zone->to_summer) &&
           take_yearly_change(&text, &zone->to_winter) && text.size == 0;
}

static uint64_t read_big_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

struct block {
    size_t change_count, type_count, leap_count;
    const char *times, *type_indices, *types;
};

static bool take_block(struct slice *file, size_t time_bytes, struct block *b)
{
    enum { UT_FLAGS, STANDARD_FLAGS, LEAPS, CHANGES, TYPES, LETTERS, COUNTS };
    const size_t counts_at = 20, header_bytes = counts_at + sizeof(uint32_t) * COUNTS;
    if (file->size < header_bytes || !slice_starts_with(*file, SLICE("TZif")))
        return false;
    uint64_t n[COUNTS];
    for (size_t i = 0; i < COUNTS; i++)
        n[i] = read_big_endian(file->data + counts_at + 4 * i, 4);
    uint64_t size = header_bytes + n[CHANGES] * (time_bytes + 1) + n[TYPES] * TYPE_BYTES +
                    n[LETTERS] + n[LEAPS] * (time_bytes + 4) + n[STANDARD_FLAGS] + n[UT_FLAGS];
    if (size > file->size)
        return false;
    *b = (struct block){n[CHANGES], n[TYPES], n[LEAPS], file->data + header_bytes};
    b->type_indices = b->times + n[CHANGES] * time_bytes;
    b->types = b->type_indices + n[CHANGES];
    *file = slice_from(*file, size);
    return true;
}

static bool read_offset(const struct block *b, size_t type, int *offset)
{
    if (type >= b->type_count)
        return false;
    *offset = (int32_t)read_big_endian(b->types + type * TYPE_BYTES, 4);
    return *offset >= -MAX_OFFSET && *offset <= MAX_OFFSET;
}

static bool read_changes(const struct block *b, struct zone *zone)
{
    zone->count = b->change_count;
    for (size_t i = 0; i < zone->count; i++) {
        struct change *c = &zone->changes[i];
        c->time = (int64_t)read_big_endian(b->times + 8 * i, 8);
        if (!read_offset(b, (unsigned char)b->type_indices[i], &c->offset) ||
            (i && c->time <= c[-1].time))
            return false;
    }
    return read_offset(b, 0, &zone->first_offset);
}

struct zone *zone_parse(struct slice file, struct err *err)
{
    struct block b;
    struct zone *zone = NULL;
    if (take_block(&file, 4, &b) && take_block(&file, 8, &b) && b.leap_count == 0 &&
        slice_take_prefix(&file, SLICE("\n")))
        zone = mem_new(1, sizeof *zone + b.change_count * sizeof(struct change));
    if (zone && read_changes(&b, zone) && read_rule(slice_take_until(&file, '\n'), zone))
        return zone;
    free(zone);
    err_format(err, ERR_INVALID_ARGUMENT, "it is not a TZif file of version 2 or later");
    return NULL;
}

/* With no dots, it stays inside the folder. */
static bool is_name(struct slice name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) &&
            (!name.data[i] || !strchr("/_+-", name.data[i])))
            return false;
    return name.size > 0 && name.size < NAME_MAX;
}

struct zone *zone_open(struct slice name, struct err *err)
{
    const char *folder = getenv("TZDIR");
    folder = folder && *folder ? folder : USUAL_FOLDER;
    struct buf file = BUF_WITH_LIMIT(MAX_FILE_BYTES);
    bool is_read =
        is_name(name) &&
        file_read(path_format("%s/%.*s", folder, (int)name.size, name.data).text, &file, err);
    struct zone *zone = is_read ? zone_parse(buf_slice(&file), err) : NULL;
    buf_fini(&file);
    if (!zone)
        err_format(err, ERR_INVALID_ARGUMENT, "there is no time zone \"%s\"; %s",
                   text_shown(name).text,
                   file_is_folder(folder) ? "give a name like America/New_York"
                                          : "the server needs `apt-get install tzdata`");
    return zone;
}

void zone_close(struct zone *zone)
{
    free(zone);
}

static int64_t first_of_month(int tm_year, int tm_month, int *weekday)
{
    struct tm date = {.tm_year = tm_year, .tm_mon = tm_month, .tm_mday = 1};
    int64_t time = timegm(&date);
    *weekday = date.tm_wday;
    return time;
}

static int64_t local_time_of(const struct yearly_change *c, int tm_year)
{
    int weekday;
    if (c->form != 'M') {
        bool is_from_march = c->form == 'J' && c->day >= 60;
        int64_t days = is_from_march ? c->day - 60 : c->day - (c->form == 'J');
        return first_of_month(tm_year, is_from_march ? 2 : 0, &weekday) + days * DAY_SECONDS +
               c->seconds;
    }
    int64_t month_end = first_of_month(tm_year, c->month, &weekday);
    int64_t time = first_of_month(tm_year, c->month - 1, &weekday);
    time += (int64_t)((c->day - weekday + 7) % 7 + 7 * (c->week - 1)) * DAY_SECONDS;
    return (time < month_end ? time : time - INT64_C(7) * DAY_SECONDS) + c->seconds; /* 5 is last */
}

static void narrow(struct era *era, int64_t time, struct change change)
{
    if (change.time > time) {
        era->end = MIN(era->end, change.time);
    } else if (change.time >= era->start) {
        era->start = change.time;
        era->offset = change.offset;
    }
}

/* A year's change may fall a few days outside it. */
static void narrow_by_rule(const struct zone *z, int64_t time, struct era *era)
{
    struct tm date;
    gmtime_r(&(time_t){time}, &date);
    for (int year = date.tm_year - 2; year <= date.tm_year + 2; year++) {
        narrow(era, time,
               (struct change){local_time_of(&z->to_summer, year) - z->winter_offset,
                               z->summer_offset});
        narrow(era, time,
               (struct change){local_time_of(&z->to_winter, year) - z->summer_offset,
                               z->winter_offset});
    }
}

struct era zone_era_at(const struct zone *zone, int64_t time)
{
    struct era era = {INT64_MIN, INT64_MAX, zone ? zone->first_offset : 0};
    if (!zone)
        return era;
    size_t i = 0;
    while (i < zone->count && era.end == INT64_MAX)
        narrow(&era, time, zone->changes[i++]);
    if (era.end == INT64_MAX && zone->has_summer)
        narrow_by_rule(zone, time, &era);
    return era;
}
