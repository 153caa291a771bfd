/* Prediction requests for the sample model, against a reading through jansson. One scanner takes
 * them all, as in a server, so anything that a request leaves behind shows too. */
#include <assert.h>

#include "support/instances_oracle.h"
#include "support/sample_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct predictor *predictor;
    static struct instance_scanner *scanner;
    if (!scanner) {
        struct err err;
        predictor = predictor_new(sample_model_new(ALGORITHM_WIDE_DEEP, 3, 1), &err);
        assert(predictor);
        scanner = instance_scanner_new(predictor);
    }
    struct instances_verdict verdict =
        instances_oracle_judge(scanner, predictor, (struct slice){(const char *)data, size});
    assert(!verdict.disagreement);
    return 0;
}
