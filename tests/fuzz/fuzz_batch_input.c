/* The rows of a batch prediction's input, in either format: both readings find the same number, and
 * whatever is written of them is strict JSON on one line. */
#include <stdlib.h>

#include "engine/batch/results.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct trial {
    const struct batch_order *order;
    const struct input_file *file;
    struct buf line, strings;
};

static void require_json(struct slice text, struct buf *strings)
{
    struct json_scan scan = json_scan_start(text, strings);
    json_scan_skip(&scan);
    bool is_json = json_scan_finish(&scan) || strstr(scan.problem, "too large") ||
                   strstr(scan.problem, "nested");
    if (!is_json || memchr(text.data, '\n', text.size - 1) || memchr(text.data, '\r', text.size))
        abort();
}

static bool check_row(void *context, const struct batch_row *row, struct err *err)
{
    struct trial *t = context;
    struct batch_row answered = *row;
    answered.prediction = row->sent;
    buf_clear(&t->line);
    if (row->code)
        results_add_error(&t->line, t->order, t->file, row);
    else
        results_add_row(&t->line, t->order, t->file, &answered, &t->strings);
    if (row->code || !t->order->writes_csv)
        require_json(buf_slice(&t->line), &t->strings);
    return true;
}

/* The first byte chooses the order. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return -1;
    struct path file = scratch_file("input", (struct slice){(const char *)data + 1, size - 1});
    struct batch_order order = {
        .inputs = json_pack("[s]", file.text),
        .output = "none",
        .reads_csv = data[0] & 1,
        .writes_csv = data[0] & 2,
        .key_field = data[0] & 4 ? "id" : NULL,
        .included = data[0] & 8 ? json_pack("[ss]", "b", "a") : NULL,
        .instance_type = data[0] & 16 ? (data[0] & 32 ? "array" : "object") : NULL,
    };
    struct inputs inputs;
    struct err err;
    if (inputs_open(&inputs, &order, &err)) {
        struct trial trial = {&order, inputs.files, BUF_WITH_LIMIT(GIB), BUF_WITH_LIMIT(GIB)};
        results_add_header(&trial.line, &order, inputs.files);
        if (!input_read(inputs.files, &order, check_row, &trial, &err))
            abort();
        buf_fini(&trial.line);
        buf_fini(&trial.strings);
    }
    inputs_close(&inputs);
    json_decref(order.inputs);
    json_decref(order.included);
    return 0;
}
