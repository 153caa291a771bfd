#include "platform/executor/accelerators.h"

#include <fnmatch.h>

#include "base/text.h"

const char *const accelerator_names[ACCELERATOR_KINDS] = {
    "NVIDIA_TESLA_K80",
    "NVIDIA_TESLA_P100",
    "NVIDIA_TESLA_V100",
    "NVIDIA_TESLA_P4",
    "NVIDIA_TESLA_T4",
    "NVIDIA_TESLA_A100",
    "NVIDIA_A100_80GB",
    "NVIDIA_L4",
    "NVIDIA_H100_80GB",
    "NVIDIA_H200_141GB",
    "NVIDIA_H100_MEGA_80GB",
    "NVIDIA_B200",
    "NVIDIA_GB200",
    "NVIDIA_RTX_PRO_6000",
    "TPU_V2",
    "TPU_V3",
    "TPU_V4_POD",
    "TPU_V5_LITEPOD",
};

/* The first row that matches is taken. */
static const struct {
    const char *pattern, *name;
} products[] = {
    {"Tesla K80", "NVIDIA_TESLA_K80"},
    {"Tesla P100*", "NVIDIA_TESLA_P100"},
    {"Tesla V100*", "NVIDIA_TESLA_V100"},
    {"Tesla P4", "NVIDIA_TESLA_P4"},
    {"Tesla T4", "NVIDIA_TESLA_T4"},
    {"A100[ -]*80GB*", "NVIDIA_A100_80GB"},
    {"A100[ -]*", "NVIDIA_TESLA_A100"},
    {"L4", "NVIDIA_L4"},
    {"H100*", "NVIDIA_H100_80GB"},
    {"H200*", "NVIDIA_H200_141GB"},
    {"B200*", "NVIDIA_B200"},
    {"GB200*", "NVIDIA_GB200"},
    {"RTX PRO 6000*", "NVIDIA_RTX_PRO_6000"},
};

int accelerator_kind(const char *name)
{
    for (int kind = 0; name && kind < ACCELERATOR_KINDS; kind++)
        if (strcmp(name, accelerator_names[kind]) == 0)
            return kind;
    return -1;
}

bool accelerator_is_tpu(const char *name)
{
    return name && slice_starts_with(slice_of(name), SLICE("TPU_"));
}

bool accelerator_check_name(const char *name, struct err *err)
{
    if (accelerator_kind(name) >= 0)
        return true;
    struct nearest nearest = {slice_of(name)};
    for (int kind = 0; kind < ACCELERATOR_KINDS; kind++)
        nearest_offer(&nearest, slice_of(accelerator_names[kind]));
    err_format(err, ERR_INVALID_ARGUMENT,
               "\"%s\" is not one of Google's names for a GPU, such as NVIDIA_TESLA_T4",
               text_shown(slice_of(name)).text);
    nearest_suggest(&nearest, err);
    return false;
}

const char *accelerator_of_product(const char *product)
{
    struct slice model = slice_of(product);
    slice_take_prefix(&model, SLICE("NVIDIA "));
    for (size_t i = 0; i < COUNT_OF(products); i++)
        if (fnmatch(products[i].pattern, model.data, 0) == 0)
            return products[i].name;
    return NULL;
}
