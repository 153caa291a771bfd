/* Predicts one row with the C library.
 *
 *     cc predict.c $(pkg-config --cflags --libs trainyard) -o predict
 *     ./predict MODEL VALUE...
 */
#include <stdio.h>
#include <stdlib.h>
#include <trainyard.h>

static bool print_prediction(const trainyard_model *model, const char *const *row,
                             trainyard_error *error)
{
    size_t width = trainyard_output_width(model);
    double *outputs = calloc(width, sizeof *outputs);
    trainyard_predictor *predictor = trainyard_predictor_new(model, error);
    bool ok = outputs && predictor && trainyard_predict_text(predictor, row, 1, outputs, error);
    for (size_t i = 0; ok && i < width; i++)
        printf("%s %.9g\n", trainyard_class_count(model) ? trainyard_class_name(model, i) : "value",
               outputs[i]);
    trainyard_predictor_free(predictor);
    free(outputs);
    return ok;
}

static void print_inputs(const trainyard_model *model)
{
    fputs("Give a value for each of:", stderr);
    for (size_t i = 0; i < trainyard_input_count(model); i++)
        fprintf(stderr, " %s", trainyard_input_name(model, i));
    fputc('\n', stderr);
}

int main(int argc, char **argv)
{
    trainyard_error error = {.message = "out of memory"};
    trainyard_model *model = trainyard_model_open(argc > 1 ? argv[1] : "model", &error);
    int status = EXIT_FAILURE;
    if (model && (size_t)argc != 2 + trainyard_row_width(model))
        print_inputs(model);
    else if (model && print_prediction(model, (const char *const *)argv + 2, &error))
        status = EXIT_SUCCESS;
    else
        fprintf(stderr, "%s\n", error.message);
    trainyard_model_close(model);
    return status;
}
