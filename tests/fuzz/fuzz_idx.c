/* A pair of IDX files, from the bytes to the shards. The input is the images, a line of "--", and
 * the labels. */
#include "support/scratch.h"
#include "support/table_trial.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice divider = SLICE("\n--\n");
    const char *begin = (const char *)data, *end = begin + size;
    const char *middle = memmem(begin, size, divider.data, divider.size);
    if (size == 0 || data[0] != 0)
        return -1; /* not IDX, which keeps it out of the corpus */
    if (middle)
        scratch_file("labels-idx1-ubyte", slice_between(middle + divider.size, end));
    else
        scratch_remove("labels-idx1-ubyte");
    struct path images =
        scratch_file("images-idx3-ubyte", slice_between(begin, middle ? middle : end));
    table_trial(images.text, (struct data_settings){0});
    return 0;
}
