/* A pattern, a line break and a name: against fnmatch where the two agree on the rules, and as a
 * URI, whose local path must stay in its bucket. */
#include <assert.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/text.h"
#include "storage/uri.h"
#include "storage/wildcard.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *pattern = strndup((const char *)data, MIN(size, 200));
    bool is_ascii = text_is_ascii(slice_of(pattern));
    char *name = strchrnul(pattern, '\n');
    if (*name)
        *name++ = '\0';

    bool matches = wildcard_matches(pattern, slice_of(name));
    if (is_ascii && !strstr(pattern, "**") && !strchr(pattern, '['))
        assert(matches == (fnmatch(pattern, name, FNM_PATHNAME | FNM_NOESCAPE) == 0));

    struct path path;
    struct err err;
    if (uri_local_path(path_format(URI_SCHEME "%s", name).text, "/gcs", &path, &err))
        assert(!strstr(path_join(path.text, "").text, "/../") &&
               strlen(path.text) > strlen("/gcs/"));
    free(pattern);
    return 0;
}
