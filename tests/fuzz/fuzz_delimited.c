/* CSV and its kin, from the bytes to the shards. The last byte picks the flags; a line end, which
 * the seeds have there, picks none. */
#include "support/scratch.h"
#include "support/table_trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned flags = size ? data[size - 1] ^ (unsigned)'\n' : 0;
    struct data_settings settings = {
        .task = (enum task)(flags % 3),
        .read.header = (enum header_choice)(flags / 3 % 3),
        .read.decimal = (enum decimal_mark)(flags / 9 % 3),
        .read.separator = "\0,\t "[flags / 27 % 4],
        .read.skip_rows = flags / 108,
    };
    struct slice text = {(const char *)data, size - (flags != 0)};
    table_trial(scratch_file("table.csv", text).text, settings);
    return 0;
}
