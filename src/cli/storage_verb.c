#include "cli/storage_verb.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/log.h"
#include "base/stop.h"
#include "storage/source.h"
#include "storage/transfer.h"

/* The short flags that users of gcloud and gsutil have in their fingers. */
static void lengthen_flags(int argc, char **argv)
{
    static const char *const forms[][2] = {
        {"-r", "--recursive"}, {"-R", "--recursive"}, {"-l", "--long"}, {"-n", "--no-clobber"}};
    for (int i = 0; i < argc && strcmp(argv[i], "--") != 0; i++)
        for (size_t j = 0; j < COUNT_OF(forms); j++)
            if (strcmp(argv[i], forms[j][0]) == 0)
                argv[i] = (char *)forms[j][1];
}

/* A shell's glob gives more operands than the parser keeps, so they are gathered at the front of
 * `argv`. The parser has accepted the flags, and only these take the next word as their value. */
static size_t gather_operands(int argc, char **argv)
{
    static const char *const with_value[] = {"--home", "--project", "--range"};
    size_t count = 0;
    bool flags_ended = false;
    for (int i = 0; i < argc; i++) {
        const char *word = argv[i];
        if (flags_ended || word[0] != '-' || word[1] == '\0') {
            argv[count++] = argv[i];
            continue;
        }
        flags_ended = strcmp(word, "--") == 0;
        for (size_t j = 0; j < COUNT_OF(with_value); j++)
            i += strcmp(word, with_value[j]) == 0;
    }
    return count;
}

/* Turns file:// URIs into paths, and refuses other schemes. */
static bool check_names(const struct storage_verb *verb, struct errand *e, struct arena *arena,
                        struct err *err)
{
    for (size_t i = 0; i < e->count; i++) {
        struct uri uri;
        struct path path;
        if (verb->takes_scheme && is_scheme(e->names[i]))
            continue;
        if (is_uri(e->names[i]) ? !uri_parse(e->names[i], &uri, err)
                                : !source_local_path(e->names[i], &path, err))
            return false;
        e->has_file_uri |= slice_starts_with(slice_of(e->names[i]), SLICE("file://"));
        if (!is_uri(e->names[i]))
            e->names[i] = (char *)arena_copy(arena, slice_of(path.text)).data;
    }
    return true;
}

/* libcurl holds SIGPIPE off while it runs, but `cat URI | head` should end without a word. */
static void end_if_unread(void)
{
    struct pollfd out = {STDOUT_FILENO};
    if (poll(&out, 1, 0) > 0 && out.revents & POLLERR)
        raise(SIGPIPE);
}

/* With no operand, ls lists the server's buckets; and mb takes a bare name for one of them. */
static bool needs_server(const struct errand *e)
{
    bool has_uri = e->has_file_uri;
    for (size_t i = 0; i < e->count; i++) {
        if (store_is_servers(&e->store, e->names[i]))
            return true;
        has_uri |= is_uri(e->names[i]);
    }
    return !has_uri && store_is_servers(&e->store, URI_SCHEME);
}

static enum exit_status run_errand(const struct storage_verb *verb, struct errand *e)
{
    struct err err;
    struct remote remote = {0};
    e->store = STORE_OF(services_new(environ));
    bool ok = !needs_server(e) || remote_open(&remote, &e->options.remote, &err);
    store_add_server(&e->store, remote.client, remote.url, remote.project);
    e->report = e->options.remote.json ? json_object() : NULL;
    ok = ok && verb->run(e, &err);
    if (!ok && e->prints)
        end_if_unread();
    if (ok && e->report)
        command_print_json(json_incref(e->report));
    json_decref(e->report);
    services_free(e->store.services);
    remote_close(&remote);
    return ok ? EXIT_DONE : command_failed(&err);
}

enum exit_status storage_verb_run(const struct storage_verb *verb, int argc, char **argv)
{
    struct errand e = {.names = argv};
    struct operands operands;
    lengthen_flags(argc, argv);
    if (!command_parse(verb->command, argc, argv, &e.options, &operands))
        return EXIT_USAGE;
    e.count = gather_operands(argc, argv);

    struct err err;
    struct arena arena = {0};
    const char *misuse = !check_names(verb, &e, &arena, &err) ? err.message
                         : verb->find_misuse                  ? verb->find_misuse(&e)
                                                              : NULL;
    enum exit_status status =
        misuse ? command_misused(verb->command, misuse) : run_errand(verb, &e);
    arena_fini(&arena);
    return status;
}

const char *errand_needs_uris(const struct errand *e)
{
    for (size_t i = 0; i < e->count; i++)
        if (!is_uri(e->names[i]))
            return "name objects and buckets by URIs, as in gs://BUCKET/NAME or s3://BUCKET/NAME";
    return NULL;
}

json_t *errand_list(const struct errand *e, const char *name)
{
    if (e->report && !json_object_get(e->report, name))
        json_object_set_new(e->report, name, json_array());
    return json_object_get(e->report, name);
}

bool errand_transfer(const struct errand *e, const struct store *s, const struct item *from,
                     const char *to, struct err *err)
{
    bool is_piped = strcmp(from->name, "-") == 0 || strcmp(to, "-") == 0;
    if (!e->is_quiet && !is_piped)
        log_info("%s %s to %s", e->options.dry_run ? "Would copy" : "Copying", from->name, to);
    return e->options.dry_run || transfer(s, from, to, err);
}

void errand_report_copy(struct errand *e, const struct item *from, const char *to)
{
    e->copied++;
    e->copied_bytes += from->size;
    json_array_append_new(errand_list(e, "copied"),
                          json_pack("{so so}", "from", json_of_slice(slice_of(from->name)), "to",
                                    json_of_slice(slice_of(to))));
}

bool errand_remove(struct errand *e, const struct item *file, struct err *err)
{
    log_info("%s %s", e->options.dry_run ? "Would remove" : "Removing", file->name);
    if (!e->options.dry_run && is_uri(file->name) && !store_remove(&e->store, file, err))
        return err_wrap(err, "cannot remove %s", file->name);
    if (!e->options.dry_run && !is_uri(file->name) && unlink(file->name) != 0 && errno != ENOENT)
        return err_system(err, "cannot remove %s", file->name);
    e->removed++;
    json_array_append_new(errand_list(e, "removed"), json_of_slice(slice_of(file->name)));
    return stop_check(err);
}
