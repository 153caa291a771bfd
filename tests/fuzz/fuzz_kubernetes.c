/* All that Kubernetes, a registry, a credential plugin, a kubeconfig or the section can say. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/text.h"
#include "platform/executor/kubernetes/exec_plugin.h"
#include "platform/executor/kubernetes/manifest.h"
#include "platform/executor/kubernetes/outlook.h"
#include "platform/executor/kubernetes/reflection.h"
#include "platform/executor/kubernetes/survey.h"
#include "platform/executor/oci.h"
#include "platform/site/yaml.h"
#include "runner/image.h"
#include "support/scratch.h"

#define DIGEST "sha256:0000000000000000000000000000000000000000000000000000000000000000"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_events(struct slice text)
{
    struct reflection whole, cut;
    struct err err;
    reflection_init(&whole);
    reflection_init(&cut);
    bool ok = reflection_take_events(&whole, text, &err);
    assert(ok == (reflection_take_events(&cut, (struct slice){text.data, text.size / 2}, &err) &&
                  reflection_take_events(&cut, slice_from(text, text.size / 2), &err)));
    assert(json_equal(whole.objects, cut.objects) && (ok || !*whole.version));
    reflection_fini(&whole);
    reflection_fini(&cut);
}

static void try_gang(const json_t *document)
{
    struct sighting s = {.post = -1};
    outlook_of_gang(json_object_get(document, "jobs"), json_object_get(document, "pods"),
                    (struct outlook_times){INT64_C(1) << 51, 300}, &s);
    assert(text_utf8_prefix(slice_of(s.reason)) == strlen(s.reason));
}

static void try_section(const json_t *document)
{
    struct kube_config config;
    struct err err;
    if (!kube_config_read(json_object_get(document, "section"), &config, &err))
        return;
    size_t count;
    json_t *labels = json_object();
    free(survey_nodes(&config, json_object_get(document, "nodes"), labels, &count));
    const struct post_replica replica = {
        .needs_container = true, .accelerator_count = 1, .reference.whole = "a.b/c:d"};
    const struct post post = {.machine_type = "m", "NVIDIA_L4", 1, &replica, 1};
    struct cluster_order order = {"gang", "demo", .posts = &post, .post_count = 1, .is_spot = true};
    json_t *jobs = manifest_jobs(&(struct blueprint){&config, "site", &order, NULL, labels});
    assert(json_array_size(jobs) == 1);
    json_decref(jobs);
    json_decref(labels);
}

static void try_image(struct arena *arena, const json_t *document)
{
    struct image image;
    struct err err;
    const char *description = oci_description(arena, DIGEST, document);
    assert(!description || image_parse(arena, slice_of(description), &image, &err));
}

/* A kubeconfig can run programs and read files. This keeps out any that could, escapes and all. */
static bool is_inert(struct slice text)
{
    static const char *const words[] = {"exec", "\\", "/"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (memchr(text.data, '\0', text.size) ||
            memmem(text.data, text.size, words[i], strlen(words[i])))
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {size ? (const char *)data : "", size};
    struct arena arena = {0};
    struct kube_access access;
    struct err err;
    try_events(text);
    oci_challenge_get(&arena, text, "realm");
    (void)!exec_plugin_read(&arena, text, &access, &err);
    json_t *document = yaml_parse(text, YAML_TYPED, &err);
    try_gang(document);
    try_section(document);
    try_image(&arena, document);
    if (json_object_get(document, "contexts") && is_inert(text)) {
        struct path file = scratch_file("config", text);
        (void)!kube_access_load(&arena, &(struct access_source){file.text}, &access, &err);
    }
    json_decref(document);
    arena_fini(&arena);
    return 0;
}
