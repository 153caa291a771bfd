#include "engine/data/ranks.h"

#include <unistd.h>

#include "base/mem.h"
#include "storage/temporary.h"

#define DIGIT_BITS 16
#define DIGITS (1U << DIGIT_BITS)
#define SIGN_BIT (UINT64_C(1) << 63)

/* Keys rise with their values. */
static uint64_t key_of(double value)
{
    uint64_t bits;
    value += 0.0; /* which turns -0 into 0 */
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static double value_of(uint64_t key)
{
    double value;
    uint64_t bits = key & SIGN_BIT ? key & ~SIGN_BIT : ~key;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void ranks_fini(struct ranks *r)
{
    if (r->file)
        fclose(r->file);
    *r = (struct ranks){0};
}

static bool open_file(struct ranks *r, struct err *err)
{
    struct path path = temporary_template();
    int fd = mkstemp(path.text);
    if (fd < 0)
        return err_system(err, "cannot make %s", path.text);
    unlink(path.text);
    if ((r->file = fdopen(fd, "w+")))
        return true;
    close(fd);
    return err_system(err, "cannot open %s", path.text);
}

bool ranks_add(struct ranks *r, double value, struct err *err)
{
    if (!r->file && !open_file(r, err))
        return false;
    r->count++;
    return fwrite(&(uint64_t){key_of(value)}, sizeof(uint64_t), 1, r->file) == 1 ||
           err_system(err, "cannot write to a temporary file");
}

/* Counts the digits at `shift` of the keys whose higher bits are `prefix`. */
static bool count_digits(FILE *file, uint64_t prefix, int shift, uint64_t *counts, struct err *err)
{
    if (fseek(file, 0, SEEK_SET) != 0)
        return err_system(err, "cannot write to a temporary file");
    memset(counts, 0, DIGITS * sizeof *counts);
    uint64_t keys[4096];
    while (!feof(file) && !ferror(file)) {
        size_t got = fread(keys, sizeof *keys, COUNT_OF(keys), file);
        for (size_t i = 0; i < got; i++)
            counts[keys[i] >> shift & (DIGITS - 1)] += keys[i] >> shift >> DIGIT_BITS == prefix;
    }
    return !ferror(file) || err_system(err, "cannot read a temporary file");
}

bool ranks_select(struct ranks *r, uint64_t rank, double *value, uint64_t *ties_before,
                  struct err *err)
{
    uint64_t *counts = NEW_ARRAY(uint64_t, DIGITS), key = 0;
    bool ok = true;
    for (int shift = 64 - DIGIT_BITS; ok && shift >= 0; shift -= DIGIT_BITS) {
        ok = count_digits(r->file, key, shift, counts, err);
        uint64_t digit = 0;
        while (digit < DIGITS - 1 && rank >= counts[digit])
            rank -= counts[digit++];
        key = key << DIGIT_BITS | digit;
    }
    free(counts);
    *value = value_of(key);
    *ties_before = rank;
    return ok;
}
