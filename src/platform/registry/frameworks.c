#include "platform/registry/frameworks.h"

#include <fnmatch.h>

#include "base/text.h"

static const struct model_framework ours = {"Trainyard", "trainyard"},
                                    sklearn = {"scikit-learn", "trainyard/sklearn"},
                                    xgboost = {"XGBoost", "trainyard/xgboost"},
                                    pytorch = {"TorchScript", "trainyard/pytorch"},
                                    tensorflow = {"TensorFlow", "trainyard/tensorflow"},
                                    onnx = {"ONNX", "trainyard/onnx"};

/* The surest come first. A pickle beside another framework's file is usually its preprocessing. */
enum strength { CERTAIN, NAMED_MODEL, NAMED_PICKLE, SUFFIX, PICKLE_SUFFIX, STRENGTH_COUNT };

static const struct sign {
    enum strength strength;
    const struct model_framework *framework;
    const char *pattern;
    const char *companion; /* another file that must be there; may be NULL */
} signs[] = {
    {CERTAIN, &ours, "model.json", "weights.safetensors"},
    {CERTAIN, &tensorflow, "saved_model.pb"},
    {CERTAIN, &tensorflow, "saved_model.pbtxt"},
    {CERTAIN, &tensorflow, "[0-9]*/saved_model.pb"},
    {NAMED_MODEL, &sklearn, "model.joblib"},
    {NAMED_MODEL, &xgboost, "model.bst"},
    {NAMED_MODEL, &xgboost, "model.ubj"},
    {NAMED_MODEL, &pytorch, "model.pt"},
    {NAMED_MODEL, &pytorch, "model.pth"},
    {NAMED_MODEL, &pytorch, "model.mar"},
    {NAMED_MODEL, &onnx, "model.onnx"},
    {NAMED_PICKLE, &sklearn, "model.pkl"},
    {SUFFIX, &xgboost, "model.json"},
    {SUFFIX, &xgboost, "*.bst"},
    {SUFFIX, &xgboost, "*.ubj"},
    {SUFFIX, &pytorch, "*.pt"},
    {SUFFIX, &pytorch, "*.pth"},
    {SUFFIX, &onnx, "*.onnx"},
    {PICKLE_SUFFIX, &sklearn, "*.joblib"},
    {PICKLE_SUFFIX, &sklearn, "*.pkl"},
};

static const char *find(const json_t *files, const char *pattern) /* or NULL */
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = json_get_string(json_array_get(files, i), "name");
        if (fnmatch(pattern, name, FNM_PATHNAME | FNM_PERIOD) == 0)
            return name;
    }
    return NULL;
}

const struct model_framework *framework_detect(const json_t *files, struct err *err)
{
    const struct sign *best = NULL;
    const char *best_name = NULL;
    for (const struct sign *s = signs; s < signs + COUNT_OF(signs); s++) {
        const char *name = find(files, s->pattern);
        if (!name || (s->companion && !find(files, s->companion)))
            continue;
        if (!best) {
            best = s;
            best_name = name;
        } else if (s->strength == best->strength && s->framework != best->framework) {
            err_format(err, ERR_INVALID_ARGUMENT, "\"%s\" is a model of %s, and \"%s\" one of %s",
                       text_shown(slice_of(best_name)).text, best->framework->title,
                       text_shown(slice_of(name)).text, s->framework->title);
            return NULL;
        }
    }
    if (!best)
        err_format(err, ERR_INVALID_ARGUMENT,
                   "no file is named like a model: model.json, model.joblib, model.pkl, model.bst, "
                   "model.pt, saved_model.pb or model.onnx");
    return best ? best->framework : NULL;
}
