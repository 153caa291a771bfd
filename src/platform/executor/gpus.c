#include "platform/executor/gpus.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/dynlib.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/text.h"
#include "platform/executor/accelerators.h"
#include "platform/executor/cuda_need.h"
#include "runner/words.h"

#define SYMBOL(name)                                                                               \
    {                                                                                              \
#name, offsetof(struct nvml_api, name)                                                     \
    }

static const struct dynlib_symbol symbols[] = {
    SYMBOL(nvmlInit_v2),
    SYMBOL(nvmlShutdown),
    SYMBOL(nvmlErrorString),
    SYMBOL(nvmlSystemGetDriverVersion),
    SYMBOL(nvmlSystemGetCudaDriverVersion),
    SYMBOL(nvmlDeviceGetCount_v2),
    SYMBOL(nvmlDeviceGetHandleByIndex_v2),
    SYMBOL(nvmlDeviceGetName),
    SYMBOL(nvmlDeviceGetUUID),
    SYMBOL(nvmlDeviceGetMinorNumber),
    SYMBOL(nvmlDeviceGetMigMode),
    SYMBOL(nvmlDeviceGetMemoryInfo),
    SYMBOL(nvmlDeviceGetUtilizationRates),
};

static const struct dynlib library = {"NVIDIA driver",
                                      "nvidia-driver",
                                      {"libnvidia-ml.so.1"},
                                      .symbols = symbols,
                                      .symbol_count = COUNT_OF(symbols)};

static const struct field settings[] = {
    {"names", FIELD_MAP, offsetof(struct gpus, names)},
    {"cuda", FIELD_MAP, offsetof(struct gpus, image_cuda)},
    {"device_folder", FIELD_TEXT, offsetof(struct gpus, device_folder)},
    {0},
};

static bool read_settings(struct gpus *gpus, const json_t *section, struct err *err)
{
    gpus->device_folder = "/dev";
    if (!fields_read(section, settings, gpus, err))
        return false;
    if (*gpus->device_folder != '/')
        return err_set(err, ERR_INVALID_ARGUMENT, "\"device_folder\" must start with /");
    const char *pattern;
    json_t *value;
    json_object_foreach(gpus->names, pattern, value)
        if (!json_is_null(value) && !accelerator_check_name(json_slice(value).data, err))
            return err_wrap(err, "names: \"%s\"", text_shown(slice_of(pattern)).text);
    json_object_foreach(gpus->image_cuda, pattern, value)
        if (!cuda_of_setting(value))
            return err_set(err, ERR_INVALID_ARGUMENT,
                           "cuda: \"%s\" must have a version such as 12.4",
                           text_shown(slice_of(pattern)).text);
    return true;
}

/* The server's own CUDA_VISIBLE_DEVICES lists numbers, or the beginnings of UUIDs. */
static bool is_visible(struct arena *arena, const struct gpu *gpu, unsigned index)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES"), *number = word_format(arena, "%u", index);
    for (struct slice rest = slice_of(list ? list : number); rest.size;) {
        struct slice item = slice_trim(slice_take_until(&rest, ','));
        if (slice_is_word(item, number) ||
            (item.size > strlen("GPU-") && slice_starts_with(slice_of(gpu->uuid), item)))
            return true;
    }
    return false;
}

static void name_gpu(const struct gpus *gpus, struct arena *arena, struct gpu *gpu)
{
    const char *pattern;
    json_t *name;
    json_object_foreach(gpus->names, pattern, name) {
        if (fnmatch(pattern, gpu->product, 0) == 0 || fnmatch(pattern, gpu->uuid, 0) == 0) {
            gpu->accelerator = json_string_value(name);
            return;
        }
    }
    if (!(gpu->accelerator = accelerator_of_product(gpu->product)))
        gpu->why_not = word_format(arena,
                                   "Google has no name for it; choose one in config.yaml, as in "
                                   "`gpus: {names: {\"%s\": NVIDIA_L4}}`",
                                   gpu->product);
}

static int ask_facts(const struct nvml_api *api, unsigned index, struct gpu *gpu)
{
    struct nvml_memory memory = {0};
    int status = api->nvmlDeviceGetHandleByIndex_v2(index, &gpu->device);
    if (status || (status = api->nvmlDeviceGetName(gpu->device, gpu->product, NVML_TEXT_BYTES)) ||
        (status = api->nvmlDeviceGetUUID(gpu->device, gpu->uuid, NVML_TEXT_BYTES)))
        return status;
    if (api->nvmlDeviceGetMemoryInfo(gpu->device, &memory) == 0) /* some share the machine's */
        gpu->memory_bytes = memory.total;
    if ((status = api->nvmlDeviceGetMinorNumber(gpu->device, &gpu->minor)))
        gpu->minor = NO_MINOR;
    return status == NVML_STATUS_NOT_SUPPORTED ? 0 : status;
}

static void examine(const struct gpus *gpus, struct arena *arena, unsigned index, struct gpu *gpu)
{
    const struct nvml_api *api = &gpus->api;
    unsigned is_partitioned = 0, will_be;
    int status = ask_facts(api, index, gpu);
    if (status)
        gpu->why_not = word_format(arena, "it does not answer: %s", api->nvmlErrorString(status));
    else if (!is_visible(arena, gpu, index))
        return;
    else if (!api->nvmlDeviceGetMigMode(gpu->device, &is_partitioned, &will_be) && is_partitioned)
        gpu->why_not = "it is in MIG mode, and only whole GPUs are supported";
    else
        name_gpu(gpus, arena, gpu);
}

static bool open_driver(struct gpus *gpus, unsigned *count, struct err *err)
{
    const struct nvml_api *api = &gpus->api;
    if (!(gpus->has_library = dynlib_load(&library, &gpus->api, err)))
        return false;
    int status = api->nvmlInit_v2();
    if (!status && ((status = api->nvmlSystemGetDriverVersion(gpus->driver, NVML_TEXT_BYTES)) ||
                    (status = api->nvmlSystemGetCudaDriverVersion(&gpus->cuda)) ||
                    (status = api->nvmlDeviceGetCount_v2(count))))
        api->nvmlShutdown();
    return !status || err_set(err, ERR_UNAVAILABLE, "NVIDIA's driver does not answer: %s",
                              api->nvmlErrorString(status));
}

bool gpus_find(struct gpus *gpus, struct arena *arena, const json_t *section, struct err *err)
{
    if (!read_settings(gpus, section, err))
        return err_wrap(err, "gpus");
    unsigned count;
    if (!(gpus->has_driver = open_driver(gpus, &count, &gpus->why_no_driver)))
        return true;
    gpus->count = MIN(count, MAX_GPUS);
    gpus->items = arena_alloc(arena, (gpus->count + 1) * sizeof *gpus->items);
    for (unsigned i = 0; i < gpus->count; i++)
        examine(gpus, arena, i, &gpus->items[i]);
    return true;
}

void gpus_fini(struct gpus *gpus)
{
    if (gpus->has_driver)
        gpus->api.nvmlShutdown();
}

bool gpus_lack_uvm(const struct gpus *gpus)
{
    return gpus->count && gpus->items[0].minor != NO_MINOR &&
           !file_exists(path_join(gpus->device_folder, "nvidia-uvm").text);
}

const struct gpu *gpus_with_uuid(const struct gpus *gpus, struct slice uuid)
{
    for (size_t i = 0; uuid.size && i < gpus->count; i++)
        if (slice_equal(uuid, slice_of(gpus->items[i].uuid)))
            return &gpus->items[i];
    return NULL;
}

json_t *gpu_describe(const struct gpus *gpus, const struct gpu *gpu)
{
    json_t *out = json_pack("{so so ss* so}", "uuid", json_of_slice(slice_of(gpu->uuid)), "product",
                            json_of_slice(slice_of(gpu->product)), "accelerator", gpu->accelerator,
                            "memoryBytes", json_of_count(gpu->memory_bytes));
    struct nvml_utilization rates;
    struct nvml_memory memory;
    int status = gpus->api.nvmlDeviceGetUtilizationRates(gpu->device, &rates);
    if (status)
        json_object_set_new(out, "error", json_string(gpus->api.nvmlErrorString(status)));
    else
        json_object_set_new(out, "utilizationPercent", json_integer(rates.gpu));
    if (gpus->api.nvmlDeviceGetMemoryInfo(gpu->device, &memory) == 0)
        json_object_set_new(out, "memoryUsedBytes", json_of_count(memory.used));
    return out;
}
