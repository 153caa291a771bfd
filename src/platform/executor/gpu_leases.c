#include "platform/executor/gpu_leases.h"

#include <dirent.h>

#include "runner/protocol.h"

#define LEASE_SUFFIX ".gpus"
#define FIRST_LINE "trainyard-gpus 1\n"
#define LEASE_MAX_BYTES ((MAX_GPUS + 1) * (size_t)NVML_TEXT_BYTES)

static bool may_have_processes(const char *stem)
{
    struct replica_status status;
    struct err ignored;
    return !claim_read(path_format("%s" CLAIM_SUFFIX, stem).text, &status, &ignored) ||
           status.phase == REPLICA_PREPARING || status.phase == REPLICA_RUNNING;
}

/* Sets the flags, by place in `gpus`, of those that the replica holds now. */
static bool mark_held(const struct gpus *gpus, const char *stem, bool *is_held, struct err *err)
{
    if (!may_have_processes(stem))
        return true;
    struct path path = path_format("%s" LEASE_SUFFIX, stem);
    struct buf text = BUF_WITH_LIMIT(LEASE_MAX_BYTES);
    bool ok = file_read(path.text, &text, err);
    struct slice rest = buf_slice(&text);
    ok = ok && (slice_take_prefix(&rest, SLICE(FIRST_LINE)) ||
                err_set(err, ERR_DATA_LOSS, "%s is not a list of GPUs", path.text));
    while (ok && rest.size) {
        const struct gpu *gpu = gpus_with_uuid(gpus, slice_take_until(&rest, '\n'));
        if (gpu)
            is_held[gpu - gpus->items] = true;
    }
    buf_fini(&text);
    return ok;
}

static bool mark_gang(const struct gpus *gpus, const char *path, bool *is_held, struct err *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return !file_is_folder(path) || err_system(err, "cannot read %s", path);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));) {
        struct slice name = slice_of(entry->d_name);
        if (slice_take_suffix(&name, SLICE(LEASE_SUFFIX)))
            ok = mark_held(gpus, path_format("%s/%.*s", path, (int)name.size, name.data).text,
                           is_held, err);
    }
    closedir(folder);
    return ok;
}

static bool mark_all(const struct gpus *gpus, const char *path, bool *is_held, struct err *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return err_system(err, "cannot read %s", path);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        ok = entry->d_name[0] == '.' ||
             mark_gang(gpus, path_join(path, entry->d_name).text, is_held, err);
    closedir(folder);
    return ok;
}

static bool save(const struct gpu_lease *lease, const char *stem, struct err *err)
{
    struct buf text = BUF_WITH_LIMIT(LEASE_MAX_BYTES);
    buf_add(&text, SLICE(FIRST_LINE));
    for (size_t i = 0; i < lease->count; i++)
        buf_printf(&text, "%s\n", lease->items[i]->uuid);
    bool ok = buf_check(&text, "the list of GPUs", err) &&
              file_replace(path_format("%s" LEASE_SUFFIX, stem).text, buf_slice(&text), err);
    buf_fini(&text);
    return ok;
}

bool gpu_lease_take(const struct gpus *gpus, const char *gangs_folder, const char *stem,
                    const struct replica_plan *replica, struct gpu_lease *lease, struct err *err)
{
    lease->count = 0;
    if (replica->accelerator_count == 0)
        return true;
    bool is_held[MAX_GPUS] = {0};
    if (!mark_all(gpus, gangs_folder, is_held, err))
        return false;
    for (size_t i = 0; i < gpus->count && lease->count < replica->accelerator_count; i++) {
        const struct gpu *gpu = &gpus->items[i];
        if (!is_held[i] &&
            (gpus->are_allotted ||
             (gpu->accelerator && strcmp(gpu->accelerator, replica->accelerator) == 0)))
            lease->items[lease->count++] = gpu;
    }
    if (lease->count < replica->accelerator_count && !gpus->are_allotted)
        return err_set(err, ERR_UNAVAILABLE, "it needs %u %s, and this machine has %zu free",
                       replica->accelerator_count, replica->accelerator, lease->count);
    return save(lease, stem, err);
}

json_t *gpu_lease_describe(const struct gpus *gpus, const char *stem)
{
    json_t *all = json_array();
    bool is_held[MAX_GPUS] = {0};
    struct err no_lease;
    if (gpus->count && mark_held(gpus, stem, is_held, &no_lease))
        for (size_t i = 0; i < gpus->count; i++)
            if (is_held[i])
                json_array_append_new(all, gpu_describe(gpus, &gpus->items[i]));
    return all;
}
