#include "platform/control/kfp/step/content.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/text.h"
#include "platform/bucket/listing.h"
#include "storage/wildcard.h"

struct survey {
    const struct content_reader *reader;
    bool reads_bytes;
    struct bucket bucket;
    struct path prefix;
    size_t count;
    double bytes; /* sparse files could overflow an integer */
    struct fingerprint so_far;
};

struct fingerprint fingerprint_of(struct slice bytes)
{
    XXH128_hash_t hash = XXH3_128bits(bytes.data, bytes.size);
    struct fingerprint print;
    snprintf(print.text, sizeof print.text, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return print;
}

/* The store keeps checksums for as long as a file stays the same, so each is read once. One that is
 * too large to have them goes by its generation. */
static void add_file(struct survey *s, const struct object *file)
{
    const struct checksums *sums = s->reads_bytes ? &file->checksums : &(struct checksums){0};
    struct path line = path_format(
        "%s %" PRId64 " %" PRId64 " %s %s", s->so_far.text, file->file.size,
        sums->has_crc32c ? (int64_t)sums->crc32c : file->revision.generation,
        sums->has_md5 ? checksums_md5_text(sums).text : "-", file->name + strlen(s->prefix.text));
    s->so_far = fingerprint_of(slice_of(line.text));
    s->count++;
    s->bytes += (double)file->file.size;
}

/* Those whose names start with the prefix and then `tail`. If that is NULL, the prefix alone. */
static bool add_files(struct survey *s, const char *tail, struct err *err)
{
    struct path prefix = path_format("%s%s", s->prefix.text, tail ? tail : "");
    struct path end = path_format("%s\x01", s->prefix.text), resume_at = {""};
    bool ok;
    do {
        struct listing page = {0};
        const struct listing_query query = {
            prefix.text, .end = tail ? NULL : end.text, .resume_at = resume_at.text,
            .max_entries = LISTING_MAX_ENTRIES, .needs_checksums = s->reads_bytes};
        ok = listing_read(&s->bucket, &query, &page, err);
        for (size_t i = 0; i < page.object_count; i++)
            if (!name_is_folder(page.objects[i].name))
                add_file(s, &page.objects[i]);
        resume_at = path_format("%s", page.resume_at ? page.resume_at : "");
        listing_fini(&page);
        if (*s->reader->is_stopping)
            return err_set(err, ERR_CANCELLED, "the server is stopping");
        if (s->count > CONTENT_MAX_FILES)
            return err_set(err, ERR_OUT_OF_RANGE, "it has more than %d files", CONTENT_MAX_FILES);
    } while (ok && *resume_at.text);
    return ok;
}

static bool add_named(struct survey *s, struct slice name, struct err *err)
{
    slice_take_suffix(&name, SLICE("/"));
    s->prefix = path_format("%.*s", (int)name.size, name.data);
    char *wildcard = s->prefix.text + wildcard_offset(s->prefix.text);
    if (name.size && !(add_files(s, NULL, err) && add_files(s, ".", err) && add_files(s, "/", err)))
        return false;
    if (name.size && (s->count || !*wildcard))
        return true;
    /* Two patterns over the same files choose differently among them. */
    s->so_far = fingerprint_of(slice_of(wildcard));
    *wildcard = '\0';
    return add_files(s, "", err);
}

static bool survey(struct survey *s, const char *uri, struct fingerprint *fingerprint,
                   struct err *err)
{
    *fingerprint = (struct fingerprint){""};
    struct slice name = slice_of(uri);
    if (name.size > BUCKET_NAME_MAX + OBJECT_NAME_MAX ||
        (!slice_take_prefix(&name, SLICE("gs://")) && !slice_take_prefix(&name, SLICE("/gcs/"))))
        return true;
    struct slice bucket = slice_take_until(&name, '/');
    if (!bucket_check_name(bucket, err) || (name.size && !object_name_is_valid(name)))
        return true;
    bool ok =
        bucket_find_in_project(s->reader->buckets, s->reader->project, bucket, &s->bucket, err)
            ? add_named(s, name, err)
            : err->code == ERR_NOT_FOUND || err->code == ERR_PERMISSION_DENIED;
    bucket_fini(&s->bucket);
    if (s->count)
        *fingerprint = s->so_far;
    return ok || err_wrap(err, "%s", text_shown(slice_of(uri)).text);
}

bool content_read(const struct content_reader *reader, const char *uri,
                  struct fingerprint *fingerprint, struct err *err)
{
    return survey(&(struct survey){reader, .reads_bytes = true}, uri, fingerprint, err);
}

bool content_glance(const struct content_reader *reader, const char *uri,
                    struct fingerprint *fingerprint, struct err *err)
{
    struct survey s = {reader};
    return survey(&s, uri, fingerprint, err) && (!s.count || s.bytes > CONTENT_GLANCE_BYTES ||
                                                 content_read(reader, uri, fingerprint, err));
}
