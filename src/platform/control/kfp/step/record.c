#include "platform/control/kfp/step/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "base/timestamp.h"
#include "platform/control/kfp/step/seat.h"
#include "platform/control/metadata/metadata.h"
#include "platform/control/words.h"
#include "platform/db/resources.h"

#define PLAN_VERSION 1
#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */

static const char *const phase_words[] = {[STEP_PREPARING] = "preparing",
                                          [STEP_WORKING] = "working",
                                          [STEP_COLLECTING] = "collecting",
                                          [STEP_ENDED] = "ended"};

static const char *const state_words[] = {
    [STEP_PENDING] = "pending", [STEP_RUNNING] = "running", [STEP_SUCCEEDED] = "succeeded",
    [STEP_CACHED] = "cached",   [STEP_FAILED] = "failed",   [STEP_CANCELLED] = "cancelled"};

enum step_state step_state_named(const char *word)
{
    return (enum step_state)WORD_INDEX(state_words, word);
}

struct path step_location(const char *run)
{
    const char *end = strstr(run, "/locations/");
    end = end ? strchrnul(end + strlen("/locations/"), '/') : NULL;
    return path_format("%.*s", end ? (int)(end - run) : 0, run);
}

static json_t *new_schedule_time(const json_t *job)
{
    const char *label = json_get_string(json_object_get(job, "labels"), SCHEDULE_TIME_LABEL);
    int64_t seconds = strtoll(label, NULL, 10);
    return json_string(seconds > 0 && seconds <= LAST_SECOND
                           ? timestamp_format(seconds * SECOND_US).text
                           : json_get_string(job, "createTime"));
}

static struct path run_folder(const struct step_run *run)
{
    struct slice root = slice_of(run->root);
    slice_take_suffix(&root, SLICE("/"));
    return path_format("%.*s/%" PRId64 "/%s", (int)root.size, root.data,
                       run->authority->project.number,
                       path_name(json_get_string(run->job, "name")));
}

json_t *step_facts_new(const struct step_run *run, const struct step_wish *wish)
{
    const char *name = json_get_string(run->job, "name");
    const char *created = json_get_string(run->job, "createTime");
    uint64_t uuid = checksum_chain(checksum_of(name, strlen(name)), created, strlen(created)) >> 1;
    const char *key = json_get_string(json_object_get(run->job, "encryptionSpec"), "kmsKeyName");
    struct path uuids[] = {path_format("%" PRIu64, uuid), path_format("%" PRId64, wish->task_id)};
    struct path location = step_location(name), folder = run_folder(run);
    struct path workspace =
        path_format("/gcs/%s/workspace", folder.text + MIN(strlen(folder.text), strlen("gs://")));
    const char *const texts[][2] = {
        {"pipeline_job_name", path_name(name)},
        {"pipeline_job_resource_name", name},
        {"pipeline_job_uuid", uuids[0].text},
        {"pipeline_job_create_time_utc", created},
        {"pipeline_name", run->pipeline},
        {"pipeline_root", run->root},
        {"pipeline_task_name", wish->name},
        {"pipeline_task_uuid", uuids[1].text},
        {"pipeline_google_cloud_project_id", run->authority->project.id},
        {"pipeline_google_cloud_location", path_name(location.text)},
        {"pipeline_service_account", json_get_string(run->job, "serviceAccount")},
        {"pipeline_network", json_get_string(run->job, "network")},
        {"pipeline_encryption_key_name", key},
        {"pipeline_default_runtime_kms_key_name", key},
        {"pipeline_persistent_resource_id", path_name(seat_pool_name(run->job))},
        {"workspace_path", workspace.text},
    };
    json_t *facts =
        json_pack("{so}", "pipeline_job_schedule_time_utc", new_schedule_time(run->job));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_object_set_new(facts, texts[i][0], json_of_slice(slice_of(texts[i][1])));
    return facts;
}

/* Its folder has an id of its own, so that it never finds what another attempt left. */
json_t *step_plan_new(const struct step_run *run, const struct step_wish *wish)
{
    const struct workload *by = run->authority;
    struct resource_id id = resource_new_id();
    struct metadata_name store = metadata_default_store_name(json_get_string(run->job, "name"));
    json_t *authority = json_pack("{sI ss sI sb ss}", "project", (json_int_t)by->project.number,
                                  "submitter", by->submitter, "identity", (json_int_t)by->identity,
                                  "isTrusted", by->is_trusted, "parent", by->parent);
    struct path folder = path_format("%s/%s_%s", run_folder(run).text, wish->name, id.text);
    return json_pack("{si so ss ss so so sO* sO* sO* sO* sb ss*}", "version", PLAN_VERSION,
                     "authority", authority, "key", wish->key, "execution",
                     metadata_name(store.text, METADATA_EXECUTION, id.text).text, "folder",
                     json_of_slice(slice_of(folder.text)), "facts", step_facts_new(run, wish),
                     "labels", json_object_get(run->job, "labels"), "component", wish->component,
                     "executor", wish->executor, "inputs", wish->inputs, "usesCache",
                     wish->uses_cache, "cacheKey",
                     wish->cache_key && *wish->cache_key ? wish->cache_key : NULL);
}

static void read_authority(struct txn *t, const json_t *stored, struct workload *by)
{
    project_find_by_number(t, json_integer_value(json_object_get(stored, "project")), &by->project);
    snprintf(by->submitter, sizeof by->submitter, "%s", json_get_string(stored, "submitter"));
    snprintf(by->parent, sizeof by->parent, "%s", json_get_string(stored, "parent"));
    by->identity = json_integer_value(json_object_get(stored, "identity"));
    by->is_trusted = json_is_true(json_object_get(stored, "isTrusted"));
}

bool step_load(struct txn *t, int64_t id, struct step *s)
{
    *s = (struct step){id, STEP_ENDED};
    struct cursor c =
        sql_query(t, "SELECT phase, is_cancelled, job, detail, plan FROM kfp_steps WHERE id = ?",
                  sql_int(id));
    if (!cursor_next(&c))
        return false;
    s->phase = (enum step_phase)WORD_INDEX(phase_words, cursor_text(&c, 0));
    s->is_cancelled = cursor_int(&c, 1);
    snprintf(s->job, sizeof s->job, "%s", cursor_text(&c, 2));
    s->detail = cursor_new_json(&c, 3);
    s->plan = cursor_new_json(&c, 4);

    read_authority(t, json_object_get(s->plan, "authority"), &s->authority);
    s->facts = json_object_get(s->plan, "facts");
    s->run = json_get_string(s->facts, "pipeline_job_resource_name");
    s->pipeline = json_get_string(s->facts, "pipeline_name");
    s->name = json_get_string(s->facts, "pipeline_task_name");
    s->key = json_get_string(s->plan, "key");
    s->execution = json_get_string(s->plan, "execution");
    s->folder = json_get_string(s->plan, "folder");
    s->component = json_object_get(s->plan, "component");
    s->executor = json_object_get(s->plan, "executor");
    s->inputs = json_object_get(s->plan, "inputs");
    s->labels = json_object_get(s->plan, "labels");
    s->uses_cache = json_is_true(json_object_get(s->plan, "usesCache"));
    return true;
}

void step_fini(struct step *s)
{
    json_decref(s->detail);
    json_decref(s->plan);
}

bool step_load_for_chore(struct db *db, const char *key, struct step *s, struct err *err)
{
    struct txn *t = db_begin_read(db);
    step_load(t, strtoll(key + strlen(STEP_CHORE_PREFIX), NULL, 10), s);
    return db_end(t, true, err);
}

bool step_is_unmoved(struct txn *t, struct step *s)
{
    struct cursor c = sql_query(t, "SELECT is_cancelled FROM kfp_steps WHERE id = ? AND phase = ?",
                                sql_int(s->id), sql_text(phase_words[s->phase]));
    if (!cursor_next(&c))
        return false;
    s->is_cancelled = cursor_int(&c, 0);
    return true;
}

static void set_now(json_t *detail, const char *field)
{
    json_object_set_new(detail, field, json_string(timestamp_format(timestamp_now()).text));
}

void step_save_verdict(struct txn *t, const struct step *s, const char *source_run,
                       const char *miss)
{
    json_t *verdict = json_pack("{sb ss* ss*}", "isHit", source_run != NULL, "sourceRun",
                                source_run, "reason", miss);
    sql_run(t, "UPDATE kfp_steps SET cache = ? WHERE id = ?", sql_json(verdict), sql_int(s->id));
    json_decref(verdict);
}

void step_save_working(struct txn *t, const struct step *s)
{
    set_now(s->detail, "startTime");
    sql_run(t, "UPDATE kfp_steps SET phase = 'working', job = ?, detail = ?, plan = ? WHERE id = ?",
            sql_text(s->job), sql_json(s->detail), sql_json(s->plan), sql_int(s->id));
}

void step_save_end(struct txn *t, const struct step *s, enum step_state state,
                   const json_t *outputs, const struct err *failure)
{
    if (!json_object_get(s->detail, "startTime"))
        set_now(s->detail, "startTime");
    set_now(s->detail, "endTime");
    if (failure)
        json_object_set_new(s->detail, "error",
                            json_pack("{si so}", "code", (int)failure->code, "message",
                                      json_of_slice(slice_of(failure->message))));
    sql_run(t,
            "UPDATE kfp_steps SET phase = 'ended', state = ?, has_news = 1, detail = ?, "
            "outputs = ?, plan = NULL WHERE id = ?",
            sql_text(state_words[state]), sql_json(s->detail), sql_json(outputs), sql_int(s->id));
}
