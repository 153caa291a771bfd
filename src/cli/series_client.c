#include "cli/series_client.h"

#include <inttypes.h>

#include "base/json_real.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "cli/chart.h"
#include "engine/data/row_writer.h"

#define SERIES_PATH "/trainyard/v1/projects/%s/series"
#define PAGE_POINTS 20000

json_t *series_client_list(struct remote *r, const char *project, const char *owner,
                           struct err *err)
{
    json_t *answer = remote_ask(r, "GET", NULL, err, SERIES_PATH "?of=%s",
                                remote_escape(r, project), remote_escape(r, owner));
    json_t *list = json_incref(json_object_get(answer, "series"));
    json_decref(answer);
    return list;
}

const json_t *series_client_find(const json_t *list, struct slice name, struct err *err)
{
    struct nearest nearest = {name};
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct slice candidate = json_slice(json_object_get(json_array_get(list, i), "name"));
        if (slice_equal(candidate, name))
            return json_array_get(list, i);
        nearest_offer(&nearest, candidate);
    }
    err_format(err, ERR_NOT_FOUND, "there is no metric \"%s\"", text_shown(name).text);
    nearest_suggest(&nearest, err);
    return NULL;
}

json_t *series_client_chart(struct remote *r, const char *project, const json_t *series,
                            int64_t first_step, int64_t last_step, struct err *err)
{
    return remote_ask(r, "GET", NULL, err,
                      SERIES_PATH "/%" PRIu64 "/chart?firstStep=%" PRId64 "&lastStep=%" PRId64
                                  "&maxPoints=%d",
                      remote_escape(r, project), json_get_count(series, "id"), first_step,
                      last_step, CHART_POINTS);
}

static int64_t integer_at(const json_t *page, const char *column, size_t i)
{
    return json_integer_value(json_array_get(json_object_get(page, column), i));
}

/* With enough digits to be read back as the same double. */
static void print_value(double value)
{
    struct number_text brief = number_format(value, 15);
    double again;
    if (!isfinite(value) || (number_parse(slice_of(brief.text), &again) && again == value))
        puts(brief.text);
    else
        printf("%.17g\n", value);
}

static size_t print_page(const json_t *page, const char *name, int64_t first_step,
                         int64_t last_step)
{
    size_t i = 0;
    for (double value; json_read_real(json_array_get(json_object_get(page, "values"), i), &value);
         i++) {
        int64_t step = integer_at(page, "steps", i);
        if (step < first_step || step > last_step)
            continue;
        printf("%s,%" PRId64 ",%s,", name, step,
               timestamp_format(integer_at(page, "microseconds", i)).text);
        print_value(value);
    }
    return i;
}

bool series_client_print_csv(struct remote *r, const char *project, const json_t *series,
                             int64_t first_step, int64_t last_step, struct err *err)
{
    struct buf name = BUF_WITH_LIMIT(MIB), field = name;
    text_add_printable(&name, json_slice(json_object_get(series, "name")));
    row_writer_add_cell(&(struct row_writer){.separator = ','}, &field, true, SLICE(""),
                        &(struct cell){CELL_TEXT, buf_slice(&name)});
    bool ok = true;
    for (uint64_t position = 0, count = PAGE_POINTS; ok && count == PAGE_POINTS;) {
        json_t *page = remote_ask(
            r, "GET", NULL, err,
            SERIES_PATH "/%" PRIu64 "/points?position=%" PRIu64 "&maxPoints=%d",
            remote_escape(r, project), json_get_count(series, "id"), position, PAGE_POINTS);
        ok = page != NULL;
        count = print_page(page, buf_string(&field), first_step, last_step);
        position = json_get_count(page, "nextPosition");
        json_decref(page);
    }
    buf_fini(&field);
    buf_fini(&name);
    return ok;
}
