#include "platform/access/seal.h"
#include "support/scratch.h"
#include "support/test.h"

static struct err err;

static bool opens(const char *folder, const char *binding, struct slice sealed, const char *wanted)
{
    struct buf value = BUF_WITH_LIMIT(KIB);
    bool ok = seal_open(folder, slice_of(binding), sealed, &value, &err);
    assert_slice_is(buf_slice(&value), ok ? wanted : "");
    buf_fini(&value);
    return ok;
}

static void only_the_same_bytes_in_the_same_place_open(void **state)
{
    struct path folder = scratch_path("keys");
    struct seal_key key;
    struct buf sealed = BUF_WITH_LIMIT(KIB), again = BUF_WITH_LIMIT(KIB);
    assert_ok(folder_create(folder.text, &err) && seal_key_create(folder.text, &key, &err));
    assert_ok(seal_close(&key, SLICE("1/a"), SLICE("hunter2"), &sealed, &err));
    assert_ok(seal_close(&key, SLICE("1/a"), SLICE("hunter2"), &again, &err));
    require(!slice_equal(buf_slice(&sealed), buf_slice(&again)));

    assert_ok(opens(folder.text, "1/a", buf_slice(&sealed), "hunter2"));
    assert_fails(opens(folder.text, "2/a", buf_slice(&sealed), ""), ERR_DATA_LOSS, "as another");
    for (size_t i = 0; i < sealed.size; i++) {
        require(!opens(folder.text, "1/a", (struct slice){sealed.data, i}, ""));
        sealed.data[i] ^= 1;
        require(!opens(folder.text, "1/a", buf_slice(&sealed), ""));
        sealed.data[i] ^= 1;
    }
    sealed.data[0]++;
    assert_fails(opens(folder.text, "1/a", buf_slice(&sealed), ""), ERR_UNIMPLEMENTED, "newer");
    buf_fini(&sealed);
    buf_fini(&again);
}

/* Made with Python's cryptography package, from the layout in seal.h. */
static void version_1_stays_readable(void **state)
{
    scratch_file("secrets-630dcd2966c43366.key",
                 SLICE("trainyard-secret-key 1\nAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n"));
    struct slice sealed = SLICE("\x01\x63\x0d\xcd\x29\x66\xc4\x33\x66\x64\x65\x66\x67\x68\x69"
                                "\x6a\x6b\x6c\x6d\x6e\x6f\x20\x6e\xb0\x12\x1c\x9b\x64\x21\x0d"
                                "\x42\xf7\xed\x90\x52\x8a\x83\xac\x67\x80\x16\xeb\x13\x51");
    assert_ok(opens(scratch_path(".").text, "7/secret/token", sealed, "hunter2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_same_bytes_in_the_same_place_open),
        cmocka_unit_test(version_1_stays_readable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
