/* JSON records, from the bytes to the shards. */
#include "engine/data/read/reader.h"
#include "support/scratch.h"
#include "support/table_trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {(const char *)data, size};
    if (!json_reader_recognises(text))
        return -1; /* which keeps it out of the corpus */
    struct data_settings settings = {.task = (enum task)(size % 3)};
    table_trial(scratch_file("table.jsonl", text).text, settings);
    return 0;
}
