#include "storage/uri.h"

#include "base/text.h"

#define MAX_BUCKET_BYTES 222
#define MAX_NAME_BYTES 1024
#define S3_FOLDER "s3:/"

bool uri_parse(const char *text, struct uri *uri, struct err *err)
{
    struct slice rest = slice_of(text);
    uri->scheme = is_s3_uri(text) ? S3_SCHEME : URI_SCHEME;
    if (!slice_take_prefix(&rest, slice_of(uri->scheme)))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" is not a URI like gs://BUCKET/NAME",
                       text_shown(rest).text);
    uri->bucket = slice_take_until(&rest, '/');
    uri->name = rest.data;
    size_t valid = strspn(uri->bucket.data, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (valid == 0 || valid != uri->bucket.size || valid > MAX_BUCKET_BYTES ||
        uri->bucket.data[0] == '.')
        return err_set(err, ERR_INVALID_ARGUMENT,
                       "%s does not start with a bucket's name, which has lower-case letters, "
                       "digits, dashes, underscores and dots",
                       text_shown(slice_of(text)).text);
    const char *fault = rest.size > MAX_NAME_BYTES           ? "is longer than 1,024 bytes"
                        : text_utf8_prefix(rest) < rest.size ? "is not UTF-8"
                                                             : NULL;
    return !fault || err_set(err, ERR_INVALID_ARGUMENT, "the name in %s %s",
                             text_shown(slice_of(text)).text, fault);
}

bool uri_is_bucket(const char *text)
{
    struct uri uri;
    struct err ignored;
    return uri_parse(text, &uri, &ignored) && !*uri.name;
}

bool uri_name_stays_beneath(const char *name)
{
    for (struct slice rest = slice_of(name); rest.size;) {
        struct slice part = slice_take_until(&rest, '/');
        if (part.size == 0 || slice_equal(part, SLICE(".")) || slice_equal(part, SLICE("..")))
            return false;
    }
    return true;
}

bool uri_local_path(const char *text, const char *root, struct path *path, struct err *err)
{
    struct uri uri;
    if (!uri_parse(text, &uri, err))
        return false;
    *path = path_join(root,
                      path_format("%s%s", is_s3_uri(text) ? S3_FOLDER : "", uri.bucket.data).text);
    return uri_name_stays_beneath(uri.name) ||
           err_set(err, ERR_INVALID_ARGUMENT,
                   "cannot use %s as a file: a part of its name is empty, \".\" or \"..\"", text);
}

static const char *take_scheme(const char **below_root)
{
    if (!slice_starts_with(slice_of(*below_root), SLICE(S3_FOLDER)))
        return URI_SCHEME;
    *below_root += strlen(S3_FOLDER);
    return S3_SCHEME;
}

struct path uri_of_local_path(const char *path, const char *root)
{
    const char *rest = path + strlen(path_join(root, "").text), *scheme = take_scheme(&rest);
    return path_format("%s%s", scheme, rest);
}

void uri_restore(const char *root, struct err *err)
{
    struct path start = path_join(root, "");
    struct err old = *err;
    const char *rest = old.message;
    err->message[0] = '\0';
    for (const char *found; (found = strstr(rest, start.text));) {
        bool starts_path = found == old.message || strchr(" \"", found[-1]);
        err_append(err, "%.*s", (int)(found - rest), rest);
        rest = found + strlen(start.text);
        err_append(err, "%s", starts_path ? take_scheme(&rest) : start.text);
    }
    err_append(err, "%s", rest);
}

bool folder_create_for(const char *path, struct err *err)
{
    return folder_create(path_format("%.*s.", (int)(path_name(path) - path), path).text, err);
}
