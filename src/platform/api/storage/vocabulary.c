#include "platform/api/storage/vocabulary.h"

#include "base/text.h"
#include "base/timestamp.h"

#define MAX_TEXT_BYTES 1024
#define MAX_MAP_BYTES (8 * KIB) /* of keys and values, as in Cloud Storage */

#define OUTPUT_ONLY "Set by the server; what is sent is ignored."
#define NO_ACLS "Access is by roles in the project, not by access control lists."
#define NO_KEYS "Objects are plain files; encrypt the disk instead."
#define NO_HOLDS "Jobs can delete the files, so nothing could be held."
#define ONE_DISK "Kept and given back; every object is on the same disk."

const struct vocabulary bucket_fields = {
    "Fields of a bucket",
    "field",
    (const struct term[]){
        {"name", TERM_HONOURED, .note = "Unique across projects."},
        {"labels", TERM_HONOURED, TERM_MAP, "Up to 8 KiB."},
        {"location storageClass", TERM_HARMLESS, TERM_TEXT, ONE_DISK},
        {"iamConfiguration", TERM_HARMLESS, .note = "Access is always uniform, and never public."},
        {"rpo customPlacementConfig autoclass", TERM_HARMLESS, .note = "There is one disk."},
        {"kind id selfLink projectNumber generation metageneration etag timeCreated updated "
         "locationType owner satisfiesPZS satisfiesPZI",
         TERM_HARMLESS, .note = OUTPUT_ONLY},
        {"acl defaultObjectAcl ipFilter", TERM_REFUSED, .note = NO_ACLS},
        {"versioning softDeletePolicy", TERM_REFUSED, .note = "Only the live generation is kept."},
        {"retentionPolicy objectRetention defaultEventBasedHold", TERM_REFUSED, .note = NO_HOLDS},
        {"encryption", TERM_REFUSED, .note = NO_KEYS},
        {"lifecycle cors website logging billing hierarchicalNamespace", TERM_REFUSED,
         .note = "Trainyard has no such feature."},
        {0},
    },
};

const struct vocabulary policy_fields = {
    "Fields of a bucket's IAM policy",
    "field",
    (const struct term[]){
        {"etag", TERM_HONOURED, .note = "One that is out of date gets 412."},
        {"bindings", TERM_HARMLESS,
         .note = "Kept and given back, but not enforced: roles in the project decide access."},
        {"kind resourceId version", TERM_HARMLESS, .note = OUTPUT_ONLY},
        {0},
    },
};

const struct vocabulary binding_fields = {
    "Fields of a policy's binding",
    "field",
    (const struct term[]){
        {"role members", TERM_HARMLESS,
         .note = "They grant nothing. `allUsers` and `allAuthenticatedUsers` are refused."},
        {"condition", TERM_REFUSED, .note = "Nothing would evaluate it."},
        {0},
    },
};

const struct vocabulary object_fields = {
    "Fields of an object",
    "field",
    (const struct term[]){
        {"name", TERM_HONOURED, .note = "Names an upload, unless its URL does."},
        {"crc32c md5Hash", TERM_HONOURED,
         .note = "Checked before an upload appears. Other methods ignore them, since clients send "
                 "back those of an earlier generation."},
        {"contentType contentLanguage contentDisposition cacheControl", TERM_HONOURED, TERM_TEXT,
         "Sent as a download's headers."},
        {"contentEncoding", TERM_HONOURED, TERM_TEXT,
         "`gzip` is unpacked for a client that does not accept it."},
        {"metadata", TERM_HONOURED, TERM_MAP, "Up to 8 KiB."},
        {"customTime", TERM_HONOURED, TERM_TIME, "Kept and given back."},
        {"storageClass", TERM_HARMLESS, TERM_TEXT, ONE_DISK},
        {"kind id selfLink mediaLink bucket generation metageneration etag size componentCount "
         "timeCreated timeFinalized timeStorageClassUpdated updated owner",
         TERM_HARMLESS, .note = OUTPUT_ONLY},
        {"acl", TERM_REFUSED, .note = NO_ACLS},
        {"temporaryHold eventBasedHold retention", TERM_REFUSED, .note = NO_HOLDS},
        {"kmsKeyName customerEncryption", TERM_REFUSED, .note = NO_KEYS},
        {"contexts", TERM_REFUSED, .note = "Use `metadata`."},
        {0},
    },
};

const struct vocabulary compose_fields = {
    "Fields of a compose request",
    "field",
    (const struct term[]){
        {"sourceObjects", TERM_HONOURED, .note = "From 1 to 32."},
        {"destination", TERM_HONOURED, .note = "The fields of an object."},
        {"deleteSourceObjects", TERM_HONOURED, .note = "One that has changed since is left."},
        {"kind", TERM_HARMLESS, .note = "It has one value."},
        {0},
    },
};

const struct vocabulary compose_source_fields = {
    "Fields of a source to compose",
    "field",
    (const struct term[]){
        {"name generation objectPreconditions", TERM_HONOURED, .note = "In the same bucket."},
        {0},
    },
};

const struct vocabulary compose_precondition_fields = {
    "Fields of a source's preconditions",
    "field",
    (const struct term[]){
        {"ifGenerationMatch", TERM_HONOURED, .note = "Any other generation gets 412."},
        {0},
    },
};

const struct vocabulary common_parameters = {
    "Parameters of any method",
    "parameter",
    (const struct term[]){
        {"alt", TERM_HONOURED, .note = "`json`, or `media` for a download."},
        {"fields", TERM_HARMLESS,
         .note = "Answers have every field. A listing hashes large files only if this names "
                 "`crc32c` or `md5Hash`."},
        {"projection", TERM_HARMLESS, .note = "There are no access control lists to leave out."},
        {"versions", TERM_HARMLESS, .note = "Only the live generation is kept."},
        {"includeFoldersAsPrefixes", TERM_HARMLESS, .note = "There are no managed folders."},
        {"userProject quotaUser", TERM_HARMLESS, .note = "Nothing is billed."},
        {"prettyPrint optionsRequestedPolicyVersion returnPartialSuccess dropContextGroups",
         TERM_HARMLESS, .note = "The answer would mean the same."},
        {"predefinedAcl predefinedDefaultObjectAcl destinationPredefinedAcl", TERM_REFUSED,
         .note = NO_ACLS},
        {"kmsKeyName destinationKmsKeyName", TERM_REFUSED, .note = NO_KEYS},
        {"softDeleted restoreToken", TERM_REFUSED, .note = "What is deleted is gone."},
        {"enableObjectRetention overrideUnlockedRetention", TERM_REFUSED, .note = NO_HOLDS},
        {"filter", TERM_REFUSED, .note = "Objects have no contexts to filter by."},
        {0},
    },
};

const struct vocabulary request_headers = {
    "Headers",
    "header",
    (const struct term[]){
        {"If-Match If-None-Match", TERM_HONOURED, .note = "Preconditions on the `etag`."},
        {"Range If-Range", TERM_HONOURED, .note = "One range of a download."},
        {"Content-Range X-Upload-Content-Length X-Upload-Content-Type X-GUploader-No-308",
         TERM_HONOURED, .note = "In resumable uploads."},
        {"X-Goog-Hash Content-MD5", TERM_HONOURED, .note = "Checked before an upload appears."},
        {"Content-Encoding", TERM_HONOURED, .note = "A `gzip` body is unpacked as it comes."},
        {"X-HTTP-Method-Override", TERM_HONOURED, .note = "On a POST."},
        {"X-Goog-Encryption-Key X-Goog-Copy-Source-Encryption-Key", TERM_REFUSED, .note = NO_KEYS},
        {0},
    },
};

bool words_include(const char *words, const char *word)
{
    for (struct slice rest = slice_of(words); rest.size;)
        if (slice_equal(slice_take_until(&rest, ' '), slice_of(word)))
            return true;
    return false;
}

static void offer_words(struct nearest *nearest, const char *words)
{
    for (struct slice rest = slice_of(words); rest.size;)
        nearest_offer(nearest, slice_take_until(&rest, ' '));
}

static const struct term *find_term(const struct vocabulary *vocabulary, const char *name,
                                    const char *also_known, struct err *err)
{
    const struct term *term;
    for (term = vocabulary->terms; term->names; term++)
        if (words_include(term->names, name))
            return term;

    struct nearest nearest = {slice_of(name)};
    offer_words(&nearest, also_known);
    for (term = vocabulary->terms; term->names; term++)
        offer_words(&nearest, term->names);
    err_format(err, ERR_INVALID_ARGUMENT, "there is no %s \"%s\" here", vocabulary->noun,
               text_shown(slice_of(name)).text);
    nearest_suggest(&nearest, err);
    return NULL;
}

static bool text_turns_off(const char *text)
{
    return !*text || words_include("false False 0 private projectPrivate", text);
}

static bool turns_off(json_t *value)
{
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member)
        if (!turns_off(member))
            return false;
    return json_is_string(value) ? text_turns_off(json_string_value(value))
                                 : !json_is_true(value) && json_array_size(value) == 0 &&
                                       json_number_value(value) == 0;
}

static bool refuse(const struct vocabulary *vocabulary, const struct term *term, const char *name,
                   struct err *err)
{
    return err_set(err, ERR_INVALID_ARGUMENT, "the %s \"%s\" is not supported. %s",
                   vocabulary->noun, name, term->note);
}

bool vocabulary_check_text(const struct vocabulary *vocabulary, const char *name, const char *value,
                           const char *also_known, struct err *err)
{
    const struct term *term = find_term(vocabulary, name, also_known, err);
    return term && (term->treatment != TERM_REFUSED || text_turns_off(value) ||
                    refuse(vocabulary, term, name, err));
}

static bool merge_map(const char *name, json_t *given, json_t *stored, struct err *err)
{
    if (!json_is_object(given))
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be an object of strings", name);
    if (!json_object_get(stored, name))
        json_object_set_new(stored, name, json_object());
    json_t *map = json_object_get(stored, name), *value;
    const char *key;
    json_object_foreach(given, key, value) {
        if (json_is_null(value))
            json_object_del(map, key);
        else if (json_is_string(value) && *key)
            json_object_set(map, key, value);
        else
            return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" in \"%s\" must be a named string",
                           text_shown(slice_of(key)).text, name);
    }
    size_t bytes = 0;
    json_object_foreach(map, key, value)
        bytes += strlen(key) + json_string_length(value);
    if (bytes == 0)
        json_object_del(stored, name);
    return bytes <= MAX_MAP_BYTES ||
           err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" has %zu bytes, and may have %zu", name, bytes,
                   MAX_MAP_BYTES);
}

/* It may become a header's value. */
static bool is_one_line(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ' || text.data[i] == '\x7f')
            return false;
    return text.size <= MAX_TEXT_BYTES;
}

static bool store(const struct term *term, const char *name, json_t *value, json_t *stored,
                  struct err *err)
{
    struct slice text = json_slice(value);
    int64_t time_us;
    if (json_is_null(value) || (json_is_string(value) && text.size == 0))
        json_object_del(stored, name);
    else if (term->shape == TERM_MAP)
        return merge_map(name, value, stored, err);
    else if (term->shape == TERM_TEXT && text.size && is_one_line(text))
        json_object_set(stored, name, value);
    else if (term->shape == TERM_TIME && timestamp_parse(text, &time_us))
        json_object_set_new(stored, name, json_string(timestamp_format(time_us).text));
    else
        return err_set(err, ERR_INVALID_ARGUMENT, "\"%s\" must be %s", name,
                       term->shape == TERM_TIME ? "a time such as 2024-05-01T12:00:00Z"
                                                : "one line of text, of up to 1,024 bytes");
    return true;
}

bool vocabulary_apply(const struct vocabulary *vocabulary, json_t *given, json_t *stored,
                      struct err *err)
{
    if (given && !json_is_object(given) && !json_is_null(given))
        return err_set(err, ERR_INVALID_ARGUMENT, "a JSON object was expected");
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value) {
        const struct term *term = find_term(vocabulary, name, "", err);
        if (!term)
            return false;
        if (term->treatment == TERM_REFUSED && !turns_off(value))
            return refuse(vocabulary, term, name, err);
        if (term->shape != TERM_NOT_STORED && stored && !store(term, name, value, stored, err))
            return false;
    }
    return true;
}
