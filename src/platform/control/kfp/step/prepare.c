#include <stdio.h>

#include "platform/control/custom_job.h"
#include "platform/control/kfp/google.h"
#include "platform/control/kfp/step/cache.h"
#include "platform/control/kfp/step/chores.h"
#include "platform/control/kfp/step/importer.h"
#include "platform/control/kfp/step/inputs.h"
#include "platform/control/kfp/step/job.h"
#include "platform/control/kfp/step/seat.h"
#include "platform/control/kfp/step/spill.h"
#include "platform/control/kfp/step/trace.h"
#include "platform/control/metadata/metadata.h"
#include "platform/db/resources.h"

struct preparation {
    const struct yard *yard;
    struct step step;
    json_t *inputs, *executor_input, *job;
    struct cache_answer cache;
    struct err failure;
};

static void preparation_fini(struct preparation *p)
{
    step_fini(&p->step);
    json_decref(p->inputs);
    json_decref(p->executor_input);
    json_decref(p->job);
    cache_answer_fini(&p->cache);
}

/* The run's workspace is made only for a step that is told of it. */
static bool provide_workspace(struct preparation *p, const json_t *pool)
{
    const char *path = json_get_string(p->step.facts, "workspace_path");
    char *text = json_dumps(pool, JSON_COMPACT);
    bool is_named = text && strstr(text, path);
    free(text);
    return !is_named ||
           buckets_provide_folder(p->yard->site.buckets, &p->step.authority.project,
                                  path_format("gs://%s", path + strlen("/gcs/")).text, &p->failure);
}

/* Leaves a hit or a job, or else the failure. */
static void plan_container(struct preparation *p, const atomic_bool *is_stopping)
{
    const struct step *s = &p->step;
    p->executor_input = executor_input_new(s->component, p->inputs, s->folder,
                                           metadata_default_store_name(s->run).text);
    const struct placeholder_scope scope = {
        s->facts, json_object_get(p->inputs, "parameters"), p->executor_input,
        json_object_get(s->component, "inputDefinitions"), .used = json_object()};
    json_t *pool = step_pool_new(&scope, json_object_get(s->executor, "container"), &p->failure);
    const struct content_reader reader = {p->yard->site.buckets, &s->authority.project,
                                          is_stopping};
    if (pool && s->uses_cache)
        p->cache =
            cache_look_up(p->yard, &reader, s, &(struct recipe_parts){p->inputs, pool, scope.used});
    else
        p->cache.reason = pool ? json_string("caching is off") : NULL;
    if (pool && !p->cache.outputs && provide_workspace(p, pool) &&
        spill_executor_input(p->yard->site.buckets, s, p->executor_input,
                             json_object_get(pool, "containerSpec"), &p->failure))
        p->job = step_job_new(s, pool, &p->failure);
    json_decref(pool);
    json_decref(scope.used);
}

static bool submit(struct preparation *p, struct txn *t)
{
    struct step *s = &p->step;
    struct workload w = s->authority;
    const char *name = json_get_string(p->job, "name");
    bool is_launcher = google_job_is_launcher(p->job);
    if (!is_launcher)
        seat_step(t, s, p->job);
    if (!resource_insert(t, p->job, &p->failure))
        return false;
    if (!custom_job_enqueue(p->yard, t, &w, p->job, &p->failure) ||
        !resource_update(t, p->job, &p->failure)) {
        resource_delete(t, name);
        return err_wrap(&p->failure, "its job was refused");
    }
    if (is_launcher)
        workload_only_waits(t, w.id);
    workload_say(t, &w, SEVERITY_INFO,
                 "This is the task %s of the pipeline run %s. Not cached: %s.", s->key,
                 path_name(s->run), json_string_value(p->cache.reason));
    snprintf(s->job, sizeof s->job, "%s", name);
    json_object_set_new(s->detail, "executorDetail",
                        json_pack("{s{ss}}", "containerDetail", "mainJob", name));
    json_object_set(s->plan, "promised", json_object_get(p->executor_input, "outputs"));
    json_object_set(s->plan, "ticket", p->cache.ticket);
    step_save_working(t, s);
    return true;
}

static void conclude(struct preparation *p, struct txn *t)
{
    const struct step *s = &p->step;
    const char *source_run = json_string_value(p->cache.source_run);
    const char *miss = json_string_value(p->cache.reason);
    if (source_run || miss)
        step_save_verdict(t, s, source_run, miss);
    trace_begin(t, s, p->inputs, source_run, miss);
    if (p->job && submit(p, t))
        return;
    json_t *outputs = p->inputs && json_object_get(s->executor, "importer")
                          ? importer_run(t, p->yard->site.buckets, s, p->inputs, &p->failure)
                          : json_incref(p->cache.outputs);
    enum step_state state = p->cache.outputs ? STEP_CACHED : outputs ? STEP_SUCCEEDED : STEP_FAILED;
    trace_end(t, s, state, outputs);
    step_save_end(t, s, state, outputs, outputs ? NULL : &p->failure);
    json_decref(outputs);
}

bool step_prepare(const struct yard *yard, const char *key, const atomic_bool *is_stopping,
                  struct err *err)
{
    struct preparation p = {yard};
    const struct step *s = &p.step;
    bool ok = step_load_for_chore(yard->site.db, key, &p.step, err);
    if (ok && s->phase == STEP_PREPARING) {
        p.inputs = inputs_settle(s->component, s->inputs, s->facts, &p.failure);
        if (p.inputs && !json_object_get(s->executor, "importer"))
            plan_container(&p, is_stopping);
        /* By the workspace's store. */
        bool is_held_up = p.failure.code == ERR_UNAVAILABLE && !s->is_cancelled;
        struct txn *t = db_begin_write(yard->site.db);
        if (!*is_stopping && !is_held_up && step_is_unmoved(t, &p.step))
            conclude(&p, t);
        *err = p.failure;
        ok = db_end(t, !is_held_up, err);
    }
    preparation_fini(&p);
    return ok;
}
