/* Text that comes from a job: a line of its log, an argument to expand, a machine type, and
 * requirements. */
#include <assert.h>
#include <stdint.h>

#include "platform/control/expansion.h"
#include "platform/control/machine_types.h"
#include "platform/control/severity.h"
#include "platform/executor/cuda_need.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_as_log_line(struct slice line, struct buf *out)
{
    bool in_traceback = line.size % 2;
    enum severity severity = severity_of_line(STREAM_ERROR, line, &in_traceback, out);
    assert(severity >= SEVERITY_DEBUG && severity <= SEVERITY_EMERGENCY);
    assert(slice_equal(buf_slice(out), line) || (line.data[0] == '{' && out->size < line.size));
}

/* Doubling each dollar sign protects any text. */
static void expand(struct slice text, struct buf *out)
{
    json_t *variables = json_pack("{ss ss}", "A", "$(B)", "B", "");
    struct buf escaped = BUF_WITH_LIMIT(2 * text.size + 1);
    for (size_t i = 0; i < text.size; i++)
        buf_add(&escaped, text.data[i] == '$' ? SLICE("$$") : (struct slice){text.data + i, 1});
    buf_clear(out);
    expansion_apply(buf_slice(&escaped), variables, out);
    assert(slice_equal(buf_slice(out), text));

    buf_clear(out);
    expansion_apply(text, variables, out);
    assert(out->size <= text.size);
    buf_fini(&escaped);
    json_decref(variables);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    struct buf out = BUF_WITH_LIMIT(size + 2);
    read_as_log_line(text, &out);
    expand(text, &out);

    struct machine_size machine;
    buf_clear(&out);
    buf_add(&out, text);
    if (machine_type_parse(buf_string(&out), &machine))
        assert(machine.millicpus >= 1000 && machine.memory_bytes > 0);
    struct accelerators gpus = machine_type_accelerators(buf_string(&out));
    assert(gpus.name ? accelerator_kind(gpus.name) >= 0 && gpus.count > 0 : gpus.count == 0);
    int cuda = cuda_in_requirements(text);
    assert(cuda == 0 || (cuda >= 9000 && cuda < 20000));
    buf_fini(&out);
    return 0;
}
